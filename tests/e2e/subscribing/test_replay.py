"""replay=all and replay=latest."""

import pytest

from support.features.delivery import SMALL_HISTORY, flood, http1_and_http2, received_so_far, summarize


@http1_and_http2
@pytest.mark.parametrize("replay, expected", [("all", ["1", "2", "3"]), ("latest", ["2", "3"])])
def test_replay_runs_into_live_events_and_opens_with_an_id_before_it(
        broker, protocol, replay, expected):
    broker.admin.publish_all([("a", "1"), ("b", "2"), ("c", "other"), ("a", "3")])
    subscriber = broker.subscribe("a", "b", "unused", protocol=protocol, replay=replay)
    assert received_so_far(broker, subscriber, "a") == expected
    resumed = broker.subscribe("a", "b", protocol=protocol, last_event_id=subscriber.events[0].id)
    assert resumed.data(len(expected) + 1) == [*expected, "marker"]


@http1_and_http2
@pytest.mark.config(SMALL_HISTORY)
def test_an_evicted_beginning_is_a_gap_for_all_but_not_for_latest(broker, protocol):
    broker.publish("a", "lost")
    flood(broker)
    broker.admin.publish_all([("a", "kept"), ("b", "whole")])
    for topic, replay, expected in [("a", "all", ["gap evicted", "kept"]), ("a", "latest", ["kept"]),
                                    ("b", "all", ["whole"])]:
        subscriber = broker.subscribe(topic, protocol=protocol, replay=replay)
        assert summarize(subscriber.take(len(expected))) == expected


@http1_and_http2
def test_latest_through_a_wildcard_gives_each_topic_once_with_its_end(broker, protocol):
    broker.admin.publish_all([("m/a", "old"), (["m/a", "m/b", "n"], "both"), ("m/a", "a"),
                              (["n", "m/c/d"], "stale"), (["m/c/d", "m/e"], "shared")])
    broker.publish("m/f", "last words", final=True)
    subscriber = broker.subscribe("m/*", "m/a", protocol=protocol, replay="latest")
    assert received_so_far(broker, subscriber, "m/a") == [
        "both", "a", "shared", "last words", "end m/f finished"]


def test_latest_over_thousands_of_topics_is_a_snapshot(broker):
    topics = [f"m/{number}" for number in range(5000)]
    broker.admin.publish_all((topic, "old") for topic in topics)
    broker.admin.publish_all((topic, topic) for topic in topics)
    subscribers = [broker.subscribe("m/*", protocol=protocol, replay="latest")
                   for protocol in ("http/1.1", "h2c")]
    broker.publish(topics[-1], "live")
    for subscriber in subscribers:
        assert subscriber.data(5001) == [*topics, "live"]
