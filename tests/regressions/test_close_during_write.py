"""Jetty: a timeout closed the output with a write pending, and the recycled output looked ready
to a late writer. Here a stream's last bytes are queued after its pending write, and a stream that
reuses a slot gets nothing from the previous one."""

import pytest

from support import Subscriber, end_reasons, publishing, wait_until
from support.features.traffic import block_inside_event

BIG = "x" * (1 << 20)


@pytest.mark.config({"liveness.drain_timeout": "30s"})
def test_a_timeout_in_the_middle_of_an_event_lets_the_event_finish_first(broker):
    subscribers = [broker.subscribe("news", protocol=protocol)
                   for protocol in ("http/1.0", "http/1.1", "https", "h2")]
    data = block_inside_event(broker, "news", len(subscribers))
    broker.reload({"max_stream_age": "1ms"})
    wait_until(lambda: len(broker.streams(state="draining")) == len(subscribers))
    broker.publish("news", "too late")
    for subscriber in subscribers:
        event, bye = subscriber.rest()
        assert (len(event.data), bye.json()) == (len(data), {"reason": "max_age"})
        assert subscriber.ending == "clean"


def post_big(broker):
    """On the admin socket, a line this long would have only stall_timeout to arrive."""
    assert broker.request("POST", "/events?topic=private", body=BIG).status == 200


@pytest.mark.config({"workers": 1, "liveness.stall_timeout": "200ms"}, open_publish=True)
@pytest.mark.parametrize("protocol", ["http/1.1", "https", "h2c"])
def test_a_stream_in_a_reused_slot_gets_nothing_meant_for_the_previous_one(broker, protocol):
    owner = broker.subscribe("private", protocol=protocol)
    post_big(broker)
    with publishing(broker, "private", size=1000):
        assert broker.end_reason(owner.stream_id) == "stalled"
        connection = owner.connection if protocol == "h2c" else broker.connect(protocol)
        successor = Subscriber(connection, "public")
        assert successor.stream_id != owner.stream_id
        post_big(broker)
        broker.publish("public", "hello", final=True)
        assert [event.type for event in successor.rest()] == ["message", "broker.end"]
    assert b"xx" not in successor.raw and b".." not in successor.raw
    assert end_reasons(broker.wait_live(0)) == {"stalled": 1, "finished": 1}
