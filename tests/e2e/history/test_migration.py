"""A folder that the real release 1.0.0 wrote opens whole, also when its migration is interrupted."""

import errno
from dataclasses import dataclass

import pytest

from support import numbered, wait_until
from support.features.delivery import flood, received_so_far, summarize
from support.features.health import wait_healthy
from support.features.history import segments
from support.features.refusals import refusal
from support.features.tokens import key_setting, mint

pytest_plugins = ["support.servers.release1"]

SETTINGS = {
    "history": {"max_bytes": "4MiB", "classes": [{"topics": ["inbox/*"]}]},
    "auth": {"keys": [key_setting()], "public": ["inbox/*", "old/*", "flood"]},
}


@dataclass
class Written:
    token: str
    cursor: str  # of an event that was evicted, like the one after it
    ids: list
    last: str
    segments: dict


def write_with_release1(broker, release1, stop):
    current, broker.build = broker.build, release1
    broker.start()
    token = mint(["private"], sub="ann")
    broker.admin.call("revoke", subject="ann")
    cursor = broker.publish("old/lossy", "seen")
    broker.publish("old/lossy", "evicted")
    broker.publish("old/timed", "evicted", finish_after="3m")
    flood(broker)
    ids = broker.admin.publish_all(("inbox/ann", data) for data in numbered(300))
    last = broker.publish("inbox/answer", "last", key="k", final=True)
    broker.kill() if stop == "kill" else broker.stop()
    broker.build = current
    return Written(token, cursor, ids, last, {path: path.read_bytes() for path in segments(broker)})


def assert_whole(broker, written):
    replayed = broker.subscribe("inbox/ann", replay="all").take(300)
    assert [(event.id, event.data) for event in replayed] == list(zip(written.ids, numbered(300)))
    assert broker.subscribe("inbox/ann", last_event_id=written.ids[297]).data(2) == numbered(300)[-2:]
    assert summarize(broker.subscribe("inbox/answer", replay="all").rest()) == [
        "last", "end inbox/answer finished"]
    assert broker.publish("inbox/answer", "last", key="k", final=True) == written.last
    assert refusal(broker, "inbox/answer", "late") == "topic_finished"
    assert broker.subscribe("private", token=written.token).status == 401
    lossy = broker.subscribe("old/lossy", last_event_id=written.cursor)
    assert summarize(lossy.take(1)) == ["gap evicted"]


@pytest.mark.parametrize("stop", ["stop", "kill"])
def test_a_release_1_folder_opens_whole_and_is_then_refused_by_it(make_broker, release1, stop):
    broker = make_broker(SETTINGS)
    written = write_with_release1(broker, release1, stop)
    assert_whole(broker.start(), written)
    quiet = broker.subscribe("old/quiet", last_event_id=written.cursor)
    assert received_so_far(broker, quiet, "old/quiet") == []
    assert "migrating" in broker.log
    assert all(path.read_bytes() == content for path, content in written.segments.items()
               if path.exists())
    assert_whole(broker.restart(), written)
    broker.kill()
    assert_whole(broker.start(), written)
    assert broker.log.count("migrating") == 1

    broker.stop()
    broker.build = release1
    refused = broker.run()
    assert refused.returncode == 1 and "has format version 2" in refused.stderr


def test_a_timer_whose_event_was_evicted_still_expires(make_broker, release1, clock):
    broker = make_broker(SETTINGS, env=clock.env)
    written = write_with_release1(broker, release1, "stop")
    clock.step(181)
    events = broker.start().subscribe("old/timed", last_event_id=written.cursor).rest()
    assert summarize(events)[-1] == "end old/timed abandoned"


@pytest.mark.parametrize("call, files", [
    ("write", "head"), ("sync", "head"), ("rename", "*.offsets"), ("write", "index-*"),
    ("rename", "index"), ("rename", "checkpoint"),
])
def test_a_kill_during_the_migration_loses_nothing(make_broker, release1, faults, call, files):
    broker = make_broker(SETTINGS, env=faults.env)
    written = write_with_release1(broker, release1, "stop")
    with faults.frozen_disk(call, files=files) as step:
        broker.start(wait=False)
        step.wait_hit()
        broker.kill()
    assert_whole(broker.start(), written)


@pytest.mark.parametrize("then", ["kill", "recover"])
def test_a_full_disk_during_the_migration_loses_nothing(make_broker, release1, faults, then):
    broker = make_broker(SETTINGS, env=faults.env)
    written = write_with_release1(broker, release1, "stop")
    with faults.io_errors("create", "write", error=errno.ENOSPC):
        assert_whole(broker.start(), written)
        assert refusal(broker, "inbox/ann", "no room") == "storage_full"
        if then == "kill":
            broker.kill()
    if then == "recover":
        wait_healthy(broker)
        wait_until((broker.history_dir / "index").exists)
        broker.kill()
    assert_whole(broker.start(), written)
