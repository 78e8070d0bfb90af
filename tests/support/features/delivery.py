"""Checks on what a stream received, and ways to evict events from the history."""

import pytest

from ..clients.admin import encode_request
from ..waiting import wait_until

http1_and_http2 = pytest.mark.parametrize("protocol", ["http/1.1", "h2c"])
SMALL_HISTORY = {"history.max_bytes": "4MiB"}


def summarize(events):
    """Each event as text: its data, "end TOPIC REASON" or "gap REASON" (with "?" if uncertain)."""
    def describe(event):
        if event.type == "broker.end":
            return "end {topic} {reason}".format(**event.json())
        if event.type == "broker.gap":
            gap = event.json()
            return f"gap {gap['reason']}" + "?" * (gap["reason"] == "evicted" and not gap["certain"])
        return event.data

    return [describe(event) for event in events]


def received_so_far(broker, subscriber, topic):
    """Publishes a marker to `topic`, and returns a summary of the events that come before it."""
    marker = broker.publish(topic, "marker")
    events = []
    while (event := subscriber.take(1)[0]).id != marker:
        events.append(event)
    return summarize(events)


def flood(broker, topic="flood", mebibytes=6):
    """Publishes enough to evict every older event in `topic`'s class, if its limit is 4 MiB."""
    request = encode_request({"cmd": "publish", "topic": topic, "data": "x" * (64 << 10)})
    broker.admin.publish_requests([request] * (16 * mebibytes))


def wait_empty(broker):
    wait_until(lambda: broker.stats()["history"]["events"] == 0, "the history to expire")


def assert_serves(broker, subscriber):
    """An open stream on the topic `news` still gets events."""
    broker.publish("news", "hello")
    assert subscriber.data(1) == ["hello"]


def assert_delivers(broker, endpoint=None):
    """A new stream gets events."""
    assert_serves(broker, (endpoint or broker).subscribe("news"))


def is_admitted(subscriber):
    """False if it was refused as overloaded, in a form that makes an EventSource try again."""
    assert (subscriber.status, subscriber.headers["content-type"]) == (
        200, "text/event-stream; charset=utf-8")
    event = subscriber.next_event()
    if event.type == "broker.open":
        return True
    assert (event.type, event.json()) == ("broker.bye", {"reason": "overloaded"})
    assert event.retry and event.id is None
    assert subscriber.next_event() is None and subscriber.ending == "clean"
    return False
