"""What `format=` puts on the wire. test_provider_sdks.py reads it with the real SDKs."""

import pytest

from support import wait_until
from support.features.delivery import SMALL_HISTORY, flood

FORMATS = ("ai-sdk", "openai", "anthropic")


def error_text(name, event):
    chunk = event.json()
    if name == "ai-sdk":
        assert (event.type, chunk["type"]) == ("message", "error")
        return chunk["errorText"]
    assert event.type == ("error" if name == "anthropic" else "message")
    return chunk["error"]["message"]


def subscribe_all(broker, topic):
    return {name: broker.subscribe(topic, format=name) for name in FORMATS}


def test_a_finished_answer_is_its_events_from_the_start_without_the_empty_ones(broker):
    large = "x" * 50_000
    assert broker.subscribe("a", format="openai").status == 204
    broker.publish("a", "1", event="delta")
    live = subscribe_all(broker, "a")
    broker.publish("a", "", event="ping")
    broker.publish("a", "\n")
    broker.publish("a", large, final=True)
    for subscriber in [*live.values(), *subscribe_all(broker, "a").values()]:
        subscriber.rest()
        assert [(event.type, event.data) for event in subscriber.events] == [
            ("delta", "1"), ("message", large)]


@pytest.mark.parametrize("cause", ["abandoned", "deleted", "closed_by_admin"])
def test_an_answer_that_is_cut_ends_in_an_error_chunk(broker, cause):
    broker.publish("a", "1")
    subscribers = subscribe_all(broker, "a")
    assert [subscriber.data(1) for subscriber in subscribers.values()] == [["1"]] * 3
    if cause == "abandoned":
        broker.admin.call("touch", topic="a", finish_after="1ms")
    else:
        broker.admin.call("delete" if cause == "deleted" else "close", topic="a")
    for name, subscriber in subscribers.items():
        [last] = subscriber.rest()
        assert f"({cause})" in error_text(name, last)


@pytest.mark.config({**SMALL_HISTORY, "history.classes": [
    {"topics": ["short/*"], "max_events": 2, "max_bytes": "4MiB"}]})
def test_a_start_that_was_evicted_or_trimmed_gives_only_an_error_and_the_end(broker):
    broker.publish("gone", "1", final=True)
    broker.publish("long", "1")
    flood(broker)
    broker.publish("long", "2", final=True)
    for data in "123":
        broker.publish("short/a", data)
    for topic in ("gone", "long", "short/a"):
        for name, subscriber in subscribe_all(broker, topic).items():
            [only] = subscriber.rest()
            assert "(gap)" in error_text(name, only)
    wait_until(lambda: broker.admin.call("stats")["streams"]["by_reason"] == {"interrupted": 9})

    broker.admin.call("delete", topic="short/a")
    broker.publish("short/a", "again", final=True)
    assert [event.data for event in broker.subscribe("short/a", format="openai").rest()] == ["again"]


def test_parameters_that_would_spoil_the_answer_are_refused(broker):
    for parameters in ({"replay": "latest"}, {"envelope": "json"}, {"conflate": 1},
                       {"control": "on"}, {"format": "gemini"}):
        assert broker.subscribe("a", **{"format": "openai", **parameters}).status == 400
