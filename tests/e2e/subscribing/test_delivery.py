"""What a live stream carries: selectors, order, encoding and the stream's options."""

import random
import re
import time

import pytest

from support import holds_for, numbered, wait_until
from support.features.delivery import (SMALL_HISTORY, flood, http1_and_http2, received_so_far, summarize,
                                       wait_empty)
from support.features.traffic import wait_blocked
from support.processes import process_state, times_slept

QUICK_HEARTBEAT = {"liveness.heartbeat": "100ms"}
DEEP = "1/2/3/4/5/6/7/8/9/"


@http1_and_http2
def test_a_stream_opens_with_a_cursor_and_each_event_ends_with_its_id(broker, protocol):
    subscriber = broker.subscribe("a", protocol=protocol)
    first = broker.publish("a", "one\ntwo", event="note")
    second = broker.publish("a", "")
    subscriber.take(2)
    assert subscriber.raw.decode() == (
        "retry: 2000\nevent: broker.open\n"
        f'data: {{"stream":"{subscriber.stream_id}"}}\nid: {subscriber.events[0].id}\n\n'
        f"event: note\ndata: one\ndata: two\nid: {first}\n\n"
        f"data: \nid: {second}\n\n")
    assert re.fullmatch(r"[\w.~-]+", first, re.ASCII)


@http1_and_http2
def test_selectors_pick_exactly_their_topics(broker, protocol):
    url = "https://example.com/é?q=a+b&c=%20"
    topics = ["a", "A", "a/", "a/b", "a/b/c", "ab", "a*", "/a", url, DEEP + "x", DEEP + "y/z",
              DEEP[:-2] + "other/x"]
    picked = {
        "a": ["a"], "a/": ["a/"], "a*": ["a*"], "a/*": ["a/", "a/b", "a/b/c"], "a/b/*": ["a/b/c"],
        "*": topics, url: [url], "https://example.com/*": [url], DEEP[:-2] + "*": topics[-3:],
        DEEP + "*": [DEEP + "x", DEEP + "y/z"], DEEP + "y/*": [DEEP + "y/z"], "b/*": [],
    }
    live = {selector: broker.subscribe(selector, "last", protocol=protocol) for selector in picked}
    broker.admin.publish_all((topic, topic) for topic in [*topics, "last"])
    for selector, expected in picked.items():
        replayed = broker.subscribe(selector, "last", protocol=protocol, replay="all")
        for subscriber in live[selector], replayed:
            assert subscriber.data(len(expected) + 1) == [*expected, "last"], selector


@http1_and_http2
def test_an_event_on_several_topics_comes_once_through_overlapping_selectors(broker, protocol):
    subscriber = broker.subscribe("a/1", "a/2", "a/*", "*", "a/1", protocol=protocol)
    broker.publish(["a/1", "a/2", "b"], "once")
    assert received_so_far(broker, subscriber, "a/1") == ["once"]


@http1_and_http2
def test_a_hundred_selectors_deliver_in_the_order_of_publishing(broker, protocol):
    topics = [f"t/{number}" for number in range(100)]
    subscribers = [broker.subscribe(*selectors, protocol=protocol)
                   for selectors in (topics, topics[::-1], ["t/*"], ["t/*"])]
    generator = random.Random(1)
    ids = broker.admin.publish_all((generator.sample(topics, generator.choice([1, 2, 100])), data)
                                   for data in numbered(300))
    for subscriber in subscribers:
        assert [event.id for event in subscriber.take(300)] == ids


@http1_and_http2
def test_leading_spaces_and_line_breaks_arrive_exactly_and_add_no_field(broker, protocol):
    subscriber = broker.subscribe("a", protocol=protocol)
    broker.admin.publish_all(("a", data) for data in [" a", "\n", "b\n", "", "x\revent: y"])
    events = subscriber.take(5)
    assert summarize(events) == [" a", "\n", "b\n", "", "x\nevent: y"]
    assert {event.type for event in events} == {"message"}


@http1_and_http2
def test_any_data_survives_encoding_and_the_envelope(broker, protocol):
    pieces = ["\n", "\r", "\r\n", " ", ":", "data: ", "id: 1", "event: x", "retry: 1", "\0", "\t",
              "\x1b", "\x7f", '"', "\\", "\\n", "é", "\u2028", "\u0085", "\ufeff", "😀", "word"]
    generator = random.Random(2)
    sizes = [generator.randrange(12) for _ in range(400)] + [20_000, 60_000, 1]
    sent = ["".join(generator.choices(pieces, k=size)) for size in sizes]
    expected = [data.replace("\r\n", "\n").replace("\r", "\n") for data in sent]
    plain = broker.subscribe("a", protocol=protocol)
    wrapped = broker.subscribe("a", protocol=protocol, envelope="json")
    ids = broker.admin.publish_all(("a", data) for data in sent)
    assert [(event.type, event.data, event.id, event.retry) for event in plain.take(len(sent))] == [
        ("message", data, event_id, None) for data, event_id in zip(expected, ids)]
    assert [(event.json(), event.id) for event in wrapped.take(len(sent))] == [
        ({"topic": "a", "data": data}, event_id) for data, event_id in zip(expected, ids)]


@http1_and_http2
def test_the_envelope_names_the_first_matching_topic_and_spares_control_events(broker, protocol):
    selections = {'b/"1\\': ("c", "b/*"), "c": ("c",), "a": ("*",)}
    subscribers = {topic: broker.subscribe(*selectors, protocol=protocol, envelope="json")
                   for topic, selectors in selections.items()}
    broker.publish(["a", 'b/"1\\', "c"], {"price": 19.99}, event="quote")
    broker.admin.call("finish", topic="c")
    for topic, subscriber in subscribers.items():
        event, end = subscriber.take(2)
        assert (event.type, event.json()) == ("quote", {"topic": topic, "data": '{"price": 19.99}'})
        assert end.json() == {"topic": "c", "reason": "finished"}


@http1_and_http2
@pytest.mark.config({**QUICK_HEARTBEAT, **SMALL_HISTORY})
def test_control_off_sends_nothing_but_events_and_comments(broker, protocol):
    evicted = broker.publish("a", "unseen")
    broker.publish("a", "lost")
    flood(broker)
    subscribers = [broker.subscribe("a", protocol=protocol, control="off", heartbeat="event",
                                    last_event_id=cursor) for cursor in (None, "junk", evicted)]
    broker.publish("elsewhere", "x")
    for subscriber in subscribers:
        wait_until(lambda: subscriber.read() and subscriber.parser.comments)
    last = broker.publish("a", "kept", final=True)
    for subscriber in subscribers:
        subscriber.rest()
        assert re.fullmatch(rf"(retry: \d+\n)?(:\n)+data: kept\nid: {last}\n\n(:\n)*",
                            subscriber.raw.decode())
        assert subscriber.ending == "clean"


@http1_and_http2
@pytest.mark.parametrize("envelope", [None, "json"])
@pytest.mark.config({**QUICK_HEARTBEAT, **SMALL_HISTORY})
def test_a_half_sent_event_outlives_its_eviction(broker, protocol, envelope):
    subscriber = broker.subscribe("a", protocol=protocol, envelope=envelope)
    data = "\n".join(numbered(1000, 1000))
    broker.publish("a", data)
    wait_blocked(broker)
    flood(broker)
    holds_for(0.15, lambda: broker.stats()["streams"]["live"] == 1)  # past a heartbeat
    [event] = subscriber.take(1)
    assert (event.json()["data"] if envelope else event.data) == data
    assert received_so_far(broker, subscriber, "a") == []


def most_idle_wake_ups(started):
    """A generous bound for a worker that only its own tick wakes, four times a second."""
    return 2 * 4 * (time.monotonic() - started) + 20


@pytest.mark.plain_only
@pytest.mark.config({"workers": 3})
def test_an_event_wakes_only_the_worker_of_its_subscriber(broker):
    subscriber = broker.subscribe("user/1/*")
    before = {pid: times_slept(pid) for pid in broker.worker_pids()}
    started = time.monotonic()
    for number in range(200):
        broker.publish("user/1/inbox", str(number))
        assert subscriber.take(1)[0].data == str(number)
    _, second, _ = sorted(times_slept(pid) - count for pid, count in before.items())
    assert second < most_idle_wake_ups(started)


@pytest.mark.config({"workers": 1,
                     "history.classes": [{"topics": [DEEP + "brief"], "max_age": "950ms"}]})
def test_short_lived_events_of_another_topic_are_no_gap_for_a_deep_wildcard(broker):
    """The index cannot tell these topics apart, so the worker must read each event in time."""
    subscriber = broker.subscribe(DEEP + "quiet/*")
    [worker] = broker.worker_pids()

    def is_woken_by_a_burst():
        """Evictions wake the worker too, so this counts before they begin."""
        started, before = time.monotonic(), times_slept(worker)
        for _ in range(100):
            broker.publish(DEEP + "brief", "x")
            wait_until(lambda: process_state(worker) == "S")
        is_woken = times_slept(worker) - before > most_idle_wake_ups(started)
        wait_empty(broker)
        return is_woken

    wait_until(is_woken_by_a_burst, "the events to wake the worker")
    assert received_so_far(broker, subscriber, DEEP + "quiet/x") == []
