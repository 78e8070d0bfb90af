"""Tomcat: an error listener re-entered the state machine, and the request was recycled before its
counter fell. Here counters change only when the state does, and an error only ends the stream."""

import pytest

from support import Subscriber, block_streams, end_reasons, wait_until
from support.features.traffic import block_inside_event


@pytest.mark.config({"workers": 1})
@pytest.mark.parametrize("protocol", ["h2c", "h2"])
def test_a_stream_reset_then_goaway_then_a_tcp_reset_count_once(broker, protocol):
    descriptors = broker.descriptors()
    connection = broker.connect(protocol)
    subscribers = [Subscriber(connection, "news") for _ in range(10)]
    block_streams(broker, "news", 10)
    with broker.paused(broker.worker_pids()[0]):
        for subscriber in subscribers[:5]:
            subscriber.reset()
        with connection.frames() as frames:
            frames.close_connection()
        connection.reset()
        broker.publish("news", "and a write that fails")

    counts = broker.wait_live(0)
    assert counts["completed"] == sum(end_reasons(counts).values()) == 10
    assert not any(counts["by_state"].values())
    ended = broker.admin.listing("ended")
    assert len({stream["id"] for stream in ended}) == len(ended) == 10
    wait_until(lambda: broker.descriptors() == descriptors)


@pytest.mark.config({"limits.streams_per_address": 1})
def test_a_reset_while_draining_keeps_the_first_reason_and_is_counted_once(broker, protocol):
    subscriber = broker.subscribe("news", protocol=protocol)
    block_inside_event(broker, "news")
    broker.admin.call("close", topic="news")
    wait_until(lambda: broker.streams(state="draining"))
    subscriber.connection.reset()
    assert end_reasons(broker.wait_live(0)) == {"closed_by_admin": 1}
    # A count that fell twice, or never, would admit both or neither.
    first_events = [broker.subscribe("news").next_event().type for _ in range(2)]
    assert first_events == ["broker.open", "broker.bye"]
