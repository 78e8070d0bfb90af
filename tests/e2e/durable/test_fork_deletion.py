"""A deleted stream keeps its name until its last fork is gone, also if `delete` removes the forks."""

import pytest

from support import wait_until
from support.features.durable import DURABLE, DurableStream
from support.features.history import remove_index

pytestmark = pytest.mark.config(DURABLE, open_publish=True)


def position_of(event_id):
    return int(event_id.split("-")[1])


@pytest.mark.parametrize("selectors", [["forks/1", "forks/2"], ["forks/*"], ["forks/1", "forks/*"]])
def test_deleting_forks_by_command_releases_their_source_once_for_each(broker, selectors):
    source = DurableStream(broker, "source").create("x")
    source.fork("forks/1")
    source.fork("forks/2")
    last = source.fork("last")
    assert broker.admin.call("delete", topic=selectors)["deleted"] == 2
    source.delete()
    assert source.status() == 410
    last.delete()
    wait_until(lambda: source.status() == 404)


def test_a_wildcard_is_one_record_however_many_sources_lose_a_fork(broker):
    sources = [DurableStream(broker, f"source/{number}").create() for number in range(10)]
    for source in sources:
        source.fork(f"forks/{source.name}")
    before = broker.publish("other", "x")
    assert broker.admin.call("delete", topic="forks/*")["deleted"] == 10
    assert position_of(broker.publish("other", "x")) == position_of(before) + 2
    sources[0].delete()
    assert sources[0].status() == 404
    sources[1].fork("new")
    sources[1].delete()
    assert sources[1].status() == 410


@pytest.mark.parametrize("loses_index", [False, True], ids=["", "no index"])
def test_a_kill_during_the_deletion_frees_exactly_the_names_that_have_no_fork_left(broker, loses_index):
    root, shared = (DurableStream(broker, name).create("x") for name in ("root", "shared"))
    source, connection = root.fork("source"), broker.connect()
    shared.fork("forks/0")
    shared.fork("outside")
    for start in range(1, 3001, 100):
        for number in range(start, start + 100):
            connection.send_request("PUT", f"/v1/stream/forks/{number}",
                                    {"Stream-Forked-From": source.path}, b"")
        assert {connection.response().read_all().status for _ in range(100)} == {201}
    for stream in (shared, root, source):
        stream.delete()
    assert [stream.status() for stream in (shared, root, source)] == [410] * 3

    watcher = broker.subscribe("forks/*", deleted="event")
    broker.admin.send({"cmd": "delete", "topic": "forks/*"})
    watcher.until("broker.deleted")
    broker.kill()
    if loses_index:
        remove_index(broker)
    broker.start()
    wait_until(lambda: root.status() == 404)
    assert (source.status(), shared.status()) == (404, 410)


def test_a_fork_that_is_created_again_counts_for_its_new_source_only(broker):
    old, new = (DurableStream(broker, name).create() for name in ("old", "new"))
    old.fork("forks/a")
    old.delete()
    broker.admin.call("delete", topic="forks/*")
    new.fork("forks/a")
    new.delete()
    wait_until(lambda: old.status() == 404)
    assert new.status() == 410
