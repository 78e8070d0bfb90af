"""Streams on topics that are finished or abandoned: broker.end, and then status 204."""

import pytest

from support import numbered, publish_numbered
from support.features.delivery import SMALL_HISTORY, flood, http1_and_http2, received_so_far, summarize


@http1_and_http2
def test_a_stream_ends_when_its_last_topic_is_finished_but_a_wildcard_never(broker, protocol):
    exact = broker.subscribe("job/1", "job/2", protocol=protocol)
    wildcard = broker.subscribe("job/*", protocol=protocol)
    broker.publish("job/1", "one", final=True)
    broker.publish("job/2", "two")
    end = broker.admin.call("finish", topic="job/2")["id"]
    expected = ["one", "end job/1 finished", "two", "end job/2 finished"]
    assert summarize(exact.rest()) == expected
    assert (exact.last_event_id, exact.ending) == (end, "clean")
    assert broker.end_reason(exact.stream_id) == "finished"
    assert received_so_far(broker, wildcard, "job/3") == expected


@http1_and_http2
def test_an_abandoned_topic_ends_its_stream(broker, protocol):
    subscriber = broker.subscribe("a", protocol=protocol)
    broker.publish("a", "half", finish_after="100ms")
    assert summarize(subscriber.rest()) == ["half", "end a abandoned"]


@http1_and_http2
def test_a_finished_topic_sends_its_remaining_events_and_then_204(broker, protocol):
    first = broker.publish("a", "1")
    last = broker.publish("a", "2", final=True)
    end = broker.admin.call("finish", topic="a")["id"]
    later = broker.publish("other", "x")
    broker.admin.call("finish", topic="empty")
    ended = "end a finished"
    for topics, parameters, expected in [
        ("a", {}, None),
        ("a empty", {}, None),
        ("a", {"replay": "all"}, ["1", "2", ended]),
        ("a", {"replay": "latest"}, ["2", ended]),
        ("a", {"last_event_id": first}, ["2", ended]),
        ("a", {"last_event_id": last}, [ended]),
        ("a", {"last_event_id": end}, None),
        ("a", {"last_event_id": later, "replay": "all"}, None),
        ("a empty", {"last_event_id": end}, ["end empty finished"]),
        ("a", {"last_event_id": "junk"}, ["gap unknown_cursor", ended]),
        ("empty", {"replay": "latest"}, ["end empty finished"]),
        ("a", {"control": "off", "replay": "latest"}, ["2"]),
        ("a", {"control": "off", "last_event_id": first}, ["2"]),
        ("a", {"control": "off", "last_event_id": last}, None),
        ("a", {"control": "off", "last_event_id": "junk"}, None),
        ("empty", {"control": "off", "replay": "all"}, None),
    ]:
        subscriber = broker.subscribe(*topics.split(), protocol=protocol, **parameters)
        assert subscriber.headers["content-type"].startswith("text/event-stream")
        assert (subscriber.status, summarize(subscriber.rest()), subscriber.ending) == (
            200 if expected else 204, expected or [], "clean"), (topics, parameters)
        again = {**parameters, "last_event_id": subscriber.last_event_id}
        assert broker.subscribe(*topics.split(), protocol=protocol, **again).status == 204


@http1_and_http2
def test_a_finished_topic_beside_an_open_one_keeps_the_stream_open(broker, protocol):
    broker.publish("a", "over", final=True)
    subscriber = broker.subscribe("a", "b", protocol=protocol)
    data = publish_numbered(broker, "b", 3)
    broker.admin.call("finish", topic="b")
    assert summarize(subscriber.rest()) == [*data, "end b finished"]


@pytest.mark.config(SMALL_HISTORY)
def test_a_topic_whose_end_is_evicted_is_open_again(broker):
    broker.publish("a", "over", final=True)
    assert broker.subscribe("a").status == 204
    flood(broker)
    subscriber = broker.subscribe("a")
    publish_numbered(broker, "a", 2)
    assert subscriber.data(2) == numbered(2)
