"""The `watch` command."""

import collections
import socket
import time

import pytest

from support import block_streams, wait_until

LONG_TOPICS = "&".join(f"topic={number}{'x' * 1000}" for number in range(12)).encode()


def watch(broker, **filters):
    watcher = broker.connect_admin()
    assert watcher.request("watch", **filters) == {"ok": True}
    return watcher


def open_large(broker, count):
    """Opens streams with long topics, so that each line of `watch` is 12 KB."""
    for _ in range(count):
        broker.endpoint().socket().sendall(b"GET /events?%s HTTP/1.0\r\n\r\n" % LONG_TOPICS)


def count_lines(watcher, total):
    """Counts lines by event. Lines received and lines reported missed must add up to `total`."""
    counts = collections.Counter()
    while counts.total() < total:
        line = watcher.receive()
        counts[line["event"]] += line.get("count", 1)
    assert counts.total() == total
    return counts


def next_change(watcher):
    """The next line, skipping the stuck and recovered lines that a busy machine can cause."""
    while (line := watcher.receive()).get("cause") == "worker_stalled":
        if (line := watcher.receive())["event"] != "recovered":
            break
    return line


@pytest.mark.config({"liveness.stuck_after": "500ms"})
def test_a_streams_whole_life_is_reported_in_order(broker):
    broker.subscribe("before the watch").close()
    broker.wait_live(0)
    watcher = watch(broker)
    subscriber = broker.subscribe("flood")
    lines = [next_change(watcher)]
    data = block_streams(broker, "flood")
    lines.append(next_change(watcher))
    assert subscriber.data(len(data)) == data
    lines.append(next_change(watcher))
    broker.admin.call("close", topic="flood")
    lines.append(next_change(watcher))

    assert [(line["event"], line["cause"], line.get("reason")) for line in lines] == [
        ("opened", None, None), ("stuck", "not_reading", None), ("recovered", None, None),
        ("ended", None, "closed_by_admin")]
    for line in lines:
        assert (line["id"], line["topics"]) == (subscriber.stream_id, ["flood"])
        assert abs(line["time_ms"] / 1000 - time.time()) < 60


def test_each_watcher_has_its_own_filters_and_may_half_close_or_send_more_commands(broker):
    descriptors = broker.descriptors()
    of_a, of_b = watch(broker, topic="a"), watch(broker, topic="b")
    of_a.socket.shutdown(socket.SHUT_WR)
    assert of_b.request("health", ref=1)["ref"] == 1
    subscribers = [broker.subscribe(topic) for topic in ("a", "b", "a/b", "a")]
    assert {of_a.receive()["id"], of_a.receive()["id"]} == {
        subscribers[0].stream_id, subscribers[3].stream_id}
    assert of_b.receive()["id"] == subscribers[1].stream_id
    of_a.close()
    of_b.close()
    wait_until(lambda: broker.descriptors() == descriptors + len(subscribers))


@pytest.mark.config({"workers": 1})
def test_every_stream_of_a_dead_worker_is_reported_though_they_overfill_the_buffer(broker):
    open_large(broker, 600)
    broker.wait_live(600)
    live = {row["id"] for row in broker.streams()}
    watcher = watch(broker)
    pid = broker.kill_worker()
    broker.wait_live(0)
    broker.subscribe("on the new worker")

    assert watcher.receive().items() >= {"event": "worker_died", "worker": pid, "streams": 600}.items()
    lines = [watcher.receive() for _ in range(601)]
    assert {line["id"] for line in lines if line.get("reason") == "worker_died"} == live
    assert collections.Counter(line["event"] for line in lines) == {"ended": 600, "opened": 1}


def test_a_slow_watcher_gets_the_exact_count_of_lines_that_it_missed(broker):
    slow, quick = watch(broker), watch(broker, topic="marker")
    open_large(broker, 600)
    broker.wait_live(600)
    broker.subscribe("marker")
    assert quick.receive()["event"] == "opened"

    counts = count_lines(slow, 601)
    assert counts["missed"] > 0 and counts["opened"] > 0
    last_id = broker.subscribe("last").stream_id
    assert slow.receive()["id"] == last_id


@pytest.mark.config({"workers": 1, "liveness.stuck_after": "1m"})
def test_changes_that_were_overwritten_before_the_master_looked_count_as_missed(broker):
    watcher = watch(broker)
    with broker.paused(broker.pid):
        for _ in range(1500):
            with broker.endpoint().socket() as client:
                client.sendall(b"GET /events?topic=a HTTP/1.0\r\n\r\n")
                assert client.recv(4096)
    counts = count_lines(watcher, 3000)
    assert counts["missed"] > 0 and counts["ended"] >= 1000


def test_a_shutdown_reports_ended_streams_and_no_dead_workers(broker):
    stream_id = broker.subscribe("a").stream_id
    watcher = watch(broker)
    broker.stop()
    assert watcher.receive().items() >= {"event": "ended", "id": stream_id,
                                         "reason": "shutdown"}.items()
    with pytest.raises(EOFError):
        watcher.receive()
