"""Short ways to say what a stream carried, and to push events out of the history."""

import pytest

from .waiting import wait_until

both_versions = pytest.mark.parametrize("protocol", ["http/1.1", "h2c"])
SMALL_HISTORY = {"history.max_bytes": "4MiB"}


def brief(events):
    """An event's data; "end TOPIC REASON"; or "gap REASON", with a "?" where it is not certain."""
    def describe(event):
        if event.type == "broker.end":
            return "end {topic} {reason}".format(**event.json())
        if event.type == "broker.gap":
            gap = event.json()
            return f"gap {gap['reason']}" + "?" * (gap["reason"] == "evicted" and not gap["certain"])
        return event.data

    return [describe(event) for event in events]


def so_far(broker, subscriber, topic):
    """In brief, all that comes before an event that is published to `topic` now."""
    marker = broker.publish(topic, "marker")
    events = []
    while (event := subscriber.take(1)[0]).id != marker:
        events.append(event)
    return brief(events)


def flood(broker, topic="flood", mebibytes=6):
    """Evicts all that shares a budget of 4 MiB with `topic`."""
    broker.admin.publish_all((topic, "x" * (64 << 10)) for _ in range(16 * mebibytes))


def wait_empty(broker):
    wait_until(lambda: broker.stats()["history"]["events"] == 0, "the history to expire")


def assert_delivers(broker, endpoint=None):
    subscriber = (endpoint or broker).subscribe("news")
    broker.publish("news", "hello")
    assert subscriber.data(1) == ["hello"]


def is_admitted(subscriber):
    """False if it was shed, which must look as a stock EventSource needs in order to return."""
    assert (subscriber.status, subscriber.headers["content-type"]) == (200, "text/event-stream")
    event = subscriber.next_event()
    if event.type == "broker.open":
        return True
    assert (event.type, event.json()) == ("broker.bye", {"reason": "overloaded"})
    assert event.retry and event.id is None
    assert subscriber.next_event() is None and subscriber.ending == "clean"
    return False


def assert_serves(broker, subscriber):
    broker.publish("news", "hello")
    assert subscriber.data(1) == ["hello"]
