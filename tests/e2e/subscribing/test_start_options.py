"""replay=N, conflate=1, caught_up=event and missing=204."""

import pytest

from support import numbered, publishing, wait_until
from support.features.delivery import SMALL_HISTORY, flood, http1_and_http2, received_so_far, summarize
from support.features.traffic import block_inside_event

KEEP_LATEST = {"history.classes": [{"topics": ["k/*"], "keep": "latest", "max_bytes": "4MiB"}]}
COMPLETE, INCOMPLETE = '{"complete":true}', '{"complete":false}'


def replayed(broker, *topics, **parameters):
    """A summary of a stream's events, up to and including the data of broker.caught_up."""
    subscriber = broker.subscribe(*topics, caught_up="event", **parameters)
    subscriber.until("broker.caught_up")
    subscriber.close()
    last = [event.type for event in subscriber.events].index("broker.caught_up")
    return summarize(subscriber.events[1:last + 1])


@http1_and_http2
def test_replay_n_gives_the_last_events_of_the_whole_selection(broker, protocol):
    broker.admin.publish_all([("a/1", "1"), ("b", "2"), (["a/2", "b"], "3"), ("c", "x"), ("a/1", "4")])
    broker.admin.call("finish", topic="a/2")
    for count, expected in (0, ""), (1, "4"), (3, "234"), (10 ** 12, "1234"):
        ends = ["end a/2 finished"] * (count > 0)
        assert replayed(broker, "a/*", "b", protocol=protocol, replay=count) == [*expected, *ends, COMPLETE]
    subscriber = broker.subscribe("a/1", "b", protocol=protocol, replay=2)
    assert received_so_far(broker, subscriber, "b") == ["3", "4"]
    assert broker.subscribe("a/1", "b", last_event_id=subscriber.events[0].id).data(2) == ["3", "4"]


@pytest.mark.config(SMALL_HISTORY)
def test_replay_n_spans_many_batches_and_is_no_gap_when_fewer_are_retained(broker):
    broker.publish("a", "lost")
    flood(broker)
    data = numbered(3000)
    broker.admin.publish_all(("a", item) for item in data)
    assert replayed(broker, "a", replay=2500) == [*data[500:], COMPLETE]
    assert replayed(broker, "a", replay=5000) == [*data, COMPLETE]


@pytest.mark.parametrize("query", ["replay=-1", "replay=1.5", "replay=", "replay=" + "9" * 30,
                                   "conflate=yes", "caught_up=1", "missing=404", "deleted=1"])
def test_a_bad_value_is_refused_with_the_parameters_name(broker, query):
    response = broker.request("GET", f"/events?topic=a&{query}")
    assert response.status == 400
    assert response.json()["error"]["message"].startswith(query.partition("=")[0])


@http1_and_http2
def test_caught_up_comes_once_between_the_replay_and_the_live_events(broker, protocol):
    first, _ = broker.admin.publish_all([("a", "1"), ("a", "2")])
    cases = [({}, ""), ({"replay": "all"}, "12"), ({"replay": "latest"}, "2"), ({"last_event_id": first}, "2")]
    subscribers = [broker.subscribe("a", protocol=protocol, caught_up="event", **parameters)
                   for parameters, _ in cases]
    silent = broker.subscribe("a", caught_up="event", control="off", replay="all")
    broker.publish("a", "live", final=True)
    for subscriber, (_, expected) in zip(subscribers, cases):
        assert summarize(subscriber.rest()) == [*expected, COMPLETE, "live", "end a finished"]
    assert summarize(silent.rest()) == ["1", "2", "live"]


@pytest.mark.config(SMALL_HISTORY)
def test_caught_up_is_incomplete_only_if_a_topics_newest_event_was_evicted(broker):
    broker.admin.publish_all([("m/gone", "lost"), ("m/fresh", "lost")])
    flood(broker)
    broker.publish("m/fresh", "value")
    assert replayed(broker, "m/fresh", "unused", replay="latest") == ["value", COMPLETE]
    assert replayed(broker, "m/fresh", replay="all") == ["gap evicted", "value", COMPLETE]
    assert replayed(broker, "m/*", replay="latest") == ["value", INCOMPLETE]
    assert replayed(broker, "m/*", replay=1) == ["value", INCOMPLETE]
    broker.admin.call("delete", topic="m/gone")
    assert replayed(broker, "m/*", replay="latest") == ["value", COMPLETE]


@pytest.mark.parametrize("backlog", [3, 3000], ids=["short", "long"])
def test_conflate_resumes_with_each_topics_newest_event_and_then_sends_all(broker, backlog):
    broker.publish("m/old", "seen")
    cursor = broker.publish("m/0", "seen")
    broker.admin.publish_all((f"m/{number % 3}", "superseded") for number in range(backlog))
    broker.admin.publish_all([("m/2", "two"), ("m/0", "zero"), ("m/1", "one")])
    broker.admin.call("finish", topic="m/2")
    subscriber = broker.subscribe("m/*", conflate=1, last_event_id=cursor)
    assert summarize(subscriber.take(4)) == ["two", "zero", "one", "end m/2 finished"]
    assert received_so_far(broker, subscriber, "m/0") == []
    broker.admin.publish_all(("m/0", data) for data in "abc")
    assert subscriber.data(3) == [*"abc"]


def test_conflate_lets_a_blocked_stream_skip_to_the_newest_events(broker):
    subscriber = broker.subscribe("m/*", conflate=1)
    large = block_inside_event(broker, "m/bulk")
    broker.admin.publish_all((f"m/{number % 2}", str(number)) for number in range(2000))
    assert received_so_far(broker, subscriber, "m/marker") == [large, "1998", "1999"]


@pytest.mark.config({**SMALL_HISTORY, **KEEP_LATEST})
def test_conflate_reports_a_gap_only_for_a_newest_event(broker):
    cursor = broker.publish("k/a", "seen")
    broker.admin.publish_all([("k/a", "superseded"), ("k/a", "kept"), ("m/a", "superseded"), ("m/b", "lost")])
    flood(broker)
    flood(broker, "k/flood")
    broker.publish("m/a", "new")
    resume = {"conflate": 1, "last_event_id": cursor}
    assert replayed(broker, "k/a", "m/a", **resume) == ["kept", "new", COMPLETE]
    assert replayed(broker, "m/*", **resume) == ["gap evicted", "new", INCOMPLETE]
    assert replayed(broker, "k/a", last_event_id=cursor) == ["gap evicted", "kept", COMPLETE]


def test_an_unknown_cursor_gives_the_snapshot_only_with_conflate(broker):
    broker.admin.publish_all([("m/a", "old"), ("m/a", "a"), ("m/b", "b")])
    unknown = {"replay": "latest", "last_event_id": "abc-7"}
    assert replayed(broker, "m/*", conflate=1, **unknown) == ["gap unknown_cursor", "a", "b", COMPLETE]
    assert replayed(broker, "m/*", **unknown) == ["gap unknown_cursor", COMPLETE]


@http1_and_http2
@pytest.mark.config(SMALL_HISTORY)
def test_missing_answers_204_unless_a_selected_topic_is_known(broker, protocol):
    broker.publish("evicted/1", "lost")
    flood(broker)
    broker.admin.publish_all([("a/1", "x"), ("deleted/1", "x"), ("1/2/3/4/5/6/7/8/near/x", "x")])
    broker.admin.call("delete", topic="deleted/1")
    broker.admin.call("touch", topic="touched", finish_after="1h")
    statuses = {
        200: ["a/1", "a/*", "nothing a/1", "evicted/1", "evicted/*", "touched", "1/2/3/4/5/6/7/8/near/*"],
        204: ["a", "nothing b/*", "deleted/1", "deleted/*", "1/2/3/4/5/6/7/8/9/*"],
    }
    for status, selections in statuses.items():
        for selection in selections:
            subscriber = broker.subscribe(*selection.split(), protocol=protocol, missing=204)
            assert (selection, subscriber.status) == (selection, status)
    assert broker.subscribe("nothing").status == 200


@pytest.mark.config({"history.max_bytes": "8MiB"})
def test_latest_on_thousands_of_topics_is_whole_while_the_history_evicts(broker):
    topics = [f"p/{number}" for number in range(5000)]
    for _ in range(3):
        broker.admin.publish_all((topic, "x" * 600) for topic in topics)
    broker.admin.publish_all((topic, topic) for topic in topics)
    with publishing(broker, "other", pause=0):
        assert replayed(broker, "p/*", replay="latest") == [*topics, COMPLETE]


@pytest.mark.config(SMALL_HISTORY)
def test_a_replay_that_is_slower_than_eviction_gets_few_gaps_each_at_a_hole(broker):
    data = iter(numbered(100_000, 1000))

    def publish(count):
        broker.admin.publish_all(("a", next(data)) for _ in range(count))

    publish(5000)
    subscriber = broker.subscribe("a", replay="all", protocol="h2c")
    wait_until(lambda: broker.streams(state="blocked"))
    for _ in range(20):
        publish(200)
        subscriber.take(130)
    broker.admin.call("finish", topic="a")
    subscriber.rest()
    received = summarize(subscriber.events[1:-1])
    assert received[0] == "gap evicted" and 2 <= received.count("gap evicted") <= 5
    index = {item: number for number, item in enumerate(numbered(9000, 1000))}
    for before, after in zip(received[1:], received[2:]):
        assert "gap evicted" in (before, after) or index[after] == index[before] + 1
    assert index[received[-1]] == 8999
