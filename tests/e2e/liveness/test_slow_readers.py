"""Subscribers that read slowly or not at all, and events larger than any buffer."""

import time

import pytest

from support import (PROTOCOLS, Subscriber, block_streams, end_reasons, holds_for,
                     publish_numbered, wait_until)

MIB = 1 << 20
FAST_AUDIT = {"liveness.stuck_after": "100ms", "liveness.audit_interval": "20ms"}


@pytest.mark.config(FAST_AUDIT)
def test_a_paused_reader_is_listed_as_stuck_and_then_catches_up_in_full(broker, protocol):
    paused = broker.subscribe("news", protocol=protocol)
    stream_id = paused.stream_id
    data = block_streams(broker, "news")
    # The cause is worker_stalled for as long as a busy machine keeps the worker from running.
    cause = "h2_window" if protocol.startswith("h2") else "not_reading"
    [stuck] = wait_until(lambda: [row for row in broker.admin.listing("stuck", id=stream_id)
                                  if row["cause"] == cause and row["behind"] > 0])
    assert stuck["state"] == "blocked"

    data += publish_numbered(broker, "news", 100, start=len(data))
    assert paused.data(len(data)) == data
    wait_until(lambda: [(stream["state"], stream["verdict"]) for stream in broker.streams()]
               == [("streaming", "ok")])


@pytest.mark.config({"liveness.stall_timeout": "2s", "liveness.peer_timeout": "1s",
                     "liveness.heartbeat": "100ms"})
def test_a_live_reader_that_never_resumes_ends_as_stalled_and_not_before(broker):
    subscribers = [broker.subscribe("news", protocol=protocol) for protocol in PROTOCOLS]
    began = time.monotonic()
    publish_numbered(broker, "news", 64, 16 << 10)
    wait_until(lambda: broker.stats()["streams"]["completed"])
    assert time.monotonic() - began > 1.9
    assert end_reasons(broker.wait_live(0)) == {"stalled": len(PROTOCOLS)}
    assert broker.kernel_queue() == 0
    for subscriber in subscribers:
        assert "broker.bye" not in [event.type for event in subscriber.rest()]
        assert subscriber.ending == "aborted"


@pytest.mark.plain_only
@pytest.mark.config({"liveness.stall_timeout": "1500ms", "liveness.peer_timeout": "1s"})
def test_a_steady_reader_of_ten_kilobytes_a_second_is_never_cut(broker):
    # Loopback's 64 KiB segments would hide six seconds of such reading from the sender.
    subscribers = [Subscriber(broker.connect("http/1.1", receive_buffer=2048), "news"),
                   Subscriber(broker.connect("h2c", window=2048), "news")]
    data = publish_numbered(broker, "news", 2, 100_000)
    began = time.monotonic()
    while (elapsed := time.monotonic() - began) < 3:
        for subscriber in subscribers:
            if len(subscriber.raw) < elapsed * 10_000:
                assert subscriber.read()
        time.sleep(0.02)
    assert broker.stats()["streams"]["live"] == 2
    assert [subscriber.data(2) for subscriber in subscribers] == [data, data]


@pytest.mark.plain_only
@pytest.mark.config({"history.max_bytes": "4MiB"})
def test_non_readers_cost_constant_memory_in_the_broker_and_in_the_kernel(broker):
    count = 50
    for number in range(count):
        broker.subscribe("news", protocol=("http/1.1", "h2c")[number % 2])
    reader = broker.subscribe("news")

    def publish_mebibytes(how_many):
        for _ in range(how_many):
            data = publish_numbered(broker, "news", 256, 4096)
            assert reader.data(len(data)) == data

    publish_mebibytes(8)
    wait_until(lambda: broker.stats()["streams"]["by_state"]["blocked"] >= count)
    before = broker.memory()
    publish_mebibytes(24)
    assert broker.memory() - before < 2 * MIB
    assert 0 < broker.kernel_queue() < count * 100_000


@pytest.mark.config({"history.max_bytes": "4MiB"})
def test_a_reader_that_falls_behind_the_history_gets_whole_events_and_a_gap(broker):
    subscriber = broker.subscribe("news")
    data = block_streams(broker, "news")
    data += publish_numbered(broker, "news", 512, 16 << 10, start=len(data))
    broker.admin.call("finish", topic="news")
    events = subscriber.rest()[:-1]
    gap = [event.type for event in events].index("broker.gap")
    before, after = events[:gap], events[gap + 1:]
    assert [event.data for event in before] == data[:len(before)]
    assert after and [event.data for event in after] == data[-len(after):]


def test_events_of_a_mebibyte_reach_many_readers_intact(broker):
    subscribers = [broker.subscribe("news", protocol=protocol) for protocol in PROTOCOLS * 6]
    data = [letter * MIB for letter in "ab"] + ["small"]
    broker.admin.publish_all(("news", item) for item in data)
    for subscriber in subscribers:
        intact = subscriber.data(3) == data
        assert intact


def test_two_hundred_resets_with_output_pending_free_every_descriptor_and_slot(broker):
    baseline = broker.descriptors()
    subscribers = [Subscriber(broker.connect(protocol, receive_buffer=4096), "news")
                   for protocol in ["http/1.1"] * 180 + ["https", "h2c"] * 10]
    block_streams(broker, "news", 200)
    for subscriber in subscribers:
        subscriber.connection.reset()
    wait_until(lambda: broker.descriptors() == baseline and not broker.stats()["streams"]["live"],
               timeout=5)
    assert end_reasons(broker.wait_live(0)) == {"client_reset": 200}
    assert broker.kernel_queue() == 0


@pytest.mark.config({"liveness.drain_timeout": "30s"})
def test_a_blocked_stream_that_is_closed_still_gets_whole_events_and_broker_bye(broker, protocol):
    subscriber = broker.subscribe("news", protocol=protocol)
    data = block_streams(broker, "news")
    broker.admin.call("close", topic="news")
    holds_for(0.05, lambda: broker.streams(state="draining"))
    *events, bye = subscriber.rest()
    assert [event.data for event in events] == data[:len(events)]
    assert (bye.type, bye.json()) == ("broker.bye", {"reason": "closed_by_admin"})
    assert subscriber.ending == "clean"
