"""Everything about a stream survives kills, compaction, a lost index, a backup and an upgrade."""

import datetime
import shutil

import pytest

from support import wait_until
from support.features.durable import BINARY, DURABLE, JSON, DurableStream, offset_of, producer
from support.features.history import damage_event, folder_holds, remove_index, segments
from support.features.upgrades import upgrade

pytestmark = pytest.mark.config({**DURABLE, "history.erase_within": "1s"}, open_publish=True)


class Sample:
    """A stream in each state that must be remembered."""

    def __init__(self, broker):
        self.open = DurableStream(broker, "open", BINARY).create(b"\0\xff\r")
        self.middle = self.open.append(b"two", {**producer("p", 0, epoch=3), "Stream-Seq": "b"})
        self.tail = self.open.append(b"three", producer("p", 1, epoch=3))
        self.closed = DurableStream(broker, "closed", JSON).create("[1,2]")
        self.closed.close(headers=producer("q", 0))
        self.empty = DurableStream(broker, "empty").create(headers={"Stream-TTL": "3600"})
        self.source = DurableStream(broker, "source").create("kept;")
        self.cut = self.source.head()["stream-next-offset"]
        self.source.append("doomed")
        self.fork = self.source.fork("fork", {"Stream-Fork-Offset": self.cut})
        self.fork.append("own")
        self.source.delete()
        DurableStream(broker, "deleted").create().delete()

    def check(self, broker):
        stream, closed, fork = (each.at(broker) for each in (self.open, self.closed, self.fork))
        assert stream.read() == b"\0\xff\rtwothree" and stream.read(self.middle) == b"three"
        assert stream.head()["stream-next-offset"] == self.tail
        repeat = stream.request("POST", b"three", producer("p", 1, epoch=3))
        assert (repeat.status, offset_of(repeat)) == (204, self.tail)
        assert stream.status("POST", b"x", producer("p", 0, epoch=2)) == 403
        assert stream.status("POST", b"x", {"Stream-Seq": "a"}) == 409
        assert stream.status("POST", b"four", producer("p", 2, epoch=3)) == 200
        assert stream.read(self.tail) == b"four"

        assert closed.read() == b"[1,2]" and closed.head()["stream-closed"] == "true"
        assert closed.status("POST", "3") == 409
        assert closed.status("POST", None, {"Stream-Closed": "true", **producer("q", 0)}) == 204
        assert self.empty.at(broker).head()["stream-ttl"] == "3600"
        assert DurableStream(broker, "deleted").status() == 404

        assert (fork.read(), fork.read(self.cut)) == (b"kept;own", b"own")
        assert self.source.at(broker).status() == 410
        fork.delete()
        wait_until(lambda: self.source.at(broker).status() == 404)


def wait_compacted(broker):
    wait_until(lambda: not folder_holds(broker, b"doomed"), "the erasure")
    assert any(path.name.count("-") == 3 for path in segments(broker))


@pytest.mark.parametrize("compacts", [False, True], ids=["", "compacted"])
@pytest.mark.parametrize("loses_index", [False, True], ids=["", "no index"])
def test_streams_survive_a_kill(broker, compacts, loses_index):
    sample = Sample(broker)
    if compacts:
        wait_compacted(broker)
    broker.kill()
    if loses_index:
        remove_index(broker)
    sample.check(broker.start())


def test_streams_survive_a_rebuild_of_the_index_while_the_broker_runs(broker):
    sample = Sample(broker)
    wait_compacted(broker)
    broker.stop()
    for path in broker.history_dir.glob("index-*.run"):
        content = path.read_bytes()
        path.write_bytes(content[:16] + bytes(len(content) - 16))
    broker.start()
    wait_until(lambda: sample.open.status() == 200)
    assert "rebuil" in broker.log
    sample.check(broker)


def test_streams_stay_stored_while_the_protocol_is_off(broker):
    sample = Sample(broker)
    broker.stop()
    broker.configure({"durable_streams": None, "history.max_age": "1ms"})
    broker.start().publish("other", "x")
    wait_until(lambda: broker.admin.call("topic", topic="other")["events"] == 0)
    assert sample.open.status() == 404
    broker.reload(DURABLE)
    wait_until(lambda: sample.open.status() == 200)
    sample.check(broker.restart())


def test_timers_go_on_after_a_kill(broker):
    soon = datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(seconds=2)
    streams = [DurableStream(broker, "ttl").create("x", {"Stream-TTL": "2"}),
               DurableStream(broker, "at").create("x", {"Stream-Expires-At": soon.isoformat()})]
    broker.kill()
    broker.start()
    wait_until(lambda: [stream.status("HEAD") for stream in streams] == [404, 404])


@pytest.mark.config({**DURABLE, "history.erase_within": "1s", "history.max_age": "1ms"},
                    open_publish=True)
def test_a_deleted_stream_leaves_nothing_on_the_disk_and_cannot_come_back(broker):
    stream = DurableStream(broker, "a", "text/secret-type").create("secret-data")
    stream.close(headers={**producer("secret-producer", 0), "Stream-Seq": "secret-sequence"})
    empty = DurableStream(broker, "empty", "text/empty-type").create()
    stream.delete()
    wait_until(lambda: not folder_holds(broker, b"secret", "30-*.log"))
    empty.delete()
    wait_until(lambda: not folder_holds(broker, b"empty", "30-*.log"))
    broker.stop()
    assert not folder_holds(broker, b"secret-data") and not folder_holds(broker, b"secret-producer")
    remove_index(broker)
    assert empty.at(broker.start()).status() == 404


def test_the_index_drops_the_producers_of_deleted_streams_and_keeps_the_others(broker):
    def mentions():
        """Each producer's value has the name of its stream. The broker must be stopped."""
        return sum(path.read_bytes().count(b"short-lived")
                   for path in broker.history_dir.glob("index-*.run"))

    def is_merged_after_another_run():
        broker.start().admin.publish_all((f"other/{n}", "x") for n in range(50))
        broker.stop()
        return mentions() < 30

    kept, deleted = (DurableStream(broker, name).create() for name in ("kept", "short-lived"))
    kept.append("x", producer("p", 0))
    for n in range(30):
        deleted.append("x", producer(f"p{n}", 0))
    broker.stop()
    assert mentions() > 30
    deleted.at(broker.start()).delete()
    broker.stop()
    wait_until(is_merged_after_another_run)
    broker.start()
    assert kept.status("POST", "x", producer("p", 0)) == 204


def test_a_backup_has_the_streams_and_never_reuses_an_offset(broker, make_broker):
    sample = Sample(broker)
    broker.admin.call("backup", dir=str(broker.folder / "backup"))
    lost = sample.open.append(b"after the backup")
    assert broker.run("--verify", str(broker.folder / "backup")).returncode == 0
    restored = make_broker(DURABLE, open_publish=True)
    shutil.copytree(broker.folder / "backup", restored.history_dir)
    sample.check(restored.start())
    stream = sample.open.at(restored)
    assert stream.status(offset=lost) == 410
    reader = stream.follow("now")
    assert reader.until(stream.append(b"live")) == b"live"


def test_readers_and_streams_live_through_an_upgrade(broker):
    sample, stream = Sample(broker), DurableStream(broker, "live").create("before;")
    reader, poll = stream.follow(), stream.start_poll()
    broker.wait_live(2)
    upgrade(broker)
    offset = stream.append("after")
    assert reader.until(offset) == b"before;after"
    assert poll.response().read_all().body == b"after"
    sample.check(broker)


def test_a_damaged_record_is_reported_and_never_skipped(broker):
    stream = DurableStream(broker, "a").create()
    first, _, third = stream.append_all([b"one", b"damaged", b"three"])
    stream.append("four")
    broker.stop()
    damage_event(broker, "damaged")
    remove_index(broker)
    broker.start()
    page = stream.request("GET")
    assert (page.body, offset_of(page)) == (b"one", first)
    assert "stream-up-to-date" not in page.headers
    assert stream.follow().rest() == b"one"
    assert stream.status(offset=first) == 410
    assert stream.read(third) == b"four"


def test_a_record_that_holds_records_cannot_forge_them(broker, start_broker):
    other = start_broker()
    other.admin.publish_all(("forged", "x") for _ in range(20))
    other.stop()
    stream = DurableStream(broker, "a", BINARY).create()
    stream.append(b"damaged" + segments(other)[0].read_bytes())
    last = stream.append(b"last")
    broker.stop()
    damage_event(broker, "damaged")
    remove_index(broker)
    assert [row["topic"] for row in broker.start().admin.listing("topics")] == ["a"]
    assert stream.head()["stream-next-offset"] == last
