"""What a subscriber sees of deleted topics, max_events, kept events and forgotten topics."""

import pytest

from support import block_streams, numbered, publish_numbered, wait_until
from support.features.delivery import SMALL_HISTORY, flood, http1_and_http2, received_so_far, summarize
from support.features.history import damage_event, folder_holds


def deleted(selector):
    return '{"topic":"%s"}' % selector


def delete(broker, selector):
    broker.admin.call("delete", topic=selector)


@http1_and_http2
def test_a_stream_that_had_everything_stays_open_and_sees_nothing_of_a_deletion(broker, protocol):
    subscriber = broker.subscribe("a/*", protocol=protocol)
    seen = broker.publish("a/1", "seen")
    subscriber.take(1)
    delete(broker, "a/1")
    assert received_so_far(broker, subscriber, "a/1") == []
    assert broker.subscribe("a/1", last_event_id=seen).data(1) == ["marker"]


def test_a_deleted_event_that_was_not_received_is_one_gap_but_not_in_a_replay(broker):
    cursor = broker.publish("a/1", "seen")
    broker.admin.publish_all((topic, topic) for topic in ["a/1", "a/2"] * 3)
    delete(broker, "a/1")
    cases = [({"last_event_id": cursor}, ["gap evicted", *["a/2"] * 3]),
             ({"replay": "all"}, ["a/2"] * 3), ({"replay": 2}, ["a/2"] * 2),
             ({"replay": "latest"}, ["a/2"]), ({"replay": "all", "deleted": "event"}, ["a/2"] * 3),
             ({"last_event_id": cursor, "deleted": "event"}, [*["a/2"] * 3, deleted("a/1")])]
    subscribers = [broker.subscribe("a/*", **parameters) for parameters, _ in cases]
    broker.publish("a/1", "again")
    for subscriber, (_, expected) in zip(subscribers, cases):
        assert summarize(subscriber.take(len(expected) + 1)) == [*expected, "again"]


def test_an_event_stays_readable_under_its_other_topic_with_no_gap(broker):
    cursor = broker.publish("a", "seen")
    broker.publish(["a", "b"], "both")
    delete(broker, "a")
    both = broker.subscribe("a", "b", last_event_id=cursor, envelope="json")
    alone = broker.subscribe("a", last_event_id=cursor)
    assert both.take(1)[0].json() == {"topic": "b", "data": "both"}
    assert received_so_far(broker, alone, "a") == ["gap evicted"]


def test_a_blocked_stream_gets_a_gap_instead_of_deleted_events(broker):
    subscriber = broker.subscribe("a")
    data = block_streams(broker, "a")
    delete(broker, "*")
    *events, gap = received_so_far(broker, subscriber, "a")
    assert gap == "gap evicted" and events == data[:len(events)] and len(events) < len(data)


@pytest.mark.config({"history.erase_within": "1s"})
@pytest.mark.parametrize("selectors, selector", [
    ("a/*", "a/big/1"), ("a/*", "a/big/*"), ("a/big/1 a/gone a/end", "a/big/1"), ("a/*", "b")])
def test_a_replay_is_told_of_events_that_are_erased_under_it(broker, selectors, selector):
    """The index names only the last deleted event, which here was deleted before the replay."""
    data = publish_numbered(broker, "a/big/1", 64, 16 << 10)
    broker.admin.publish_all([("a/gone", "deleted before"), ("b", "deleted since")])
    delete(broker, "a/gone")
    subscriber = broker.subscribe(*selectors.split(), replay="all")
    wait_until(lambda: broker.stats()["streams"]["by_state"]["blocked"])
    delete(broker, selector)
    erased = b"deleted since" if selector == "b" else data[-1].encode()
    wait_until(lambda: not folder_holds(broker, erased))
    received = received_so_far(broker, subscriber, "a/end")
    if selector == "b":
        assert received == data
    else:
        assert received[:-1] == data[:len(received) - 1] and received[-1].startswith("gap evicted")


@http1_and_http2
@pytest.mark.parametrize("selectors, selector, expected", [
    ("a/1", "a/1", "a/1"), ("a/*", "a/1", "a/1"), ("a/1", "a/*", "a/1"), ("a/x/*", "a/*", "a/x/*"),
    ("a/1 a/2 b", "a/*", "a/1 a/2"), ("* a/1", "a/*", "a/*"), ("a/1", "a/2", ""), ("b/*", "a/*", ""),
])
def test_deleted_names_the_narrower_selector_live_and_on_resuming(broker, protocol, selectors, selector, expected):
    cursor = broker.admin.publish_all((topic, "seen") for topic in ("a/1", "a/2", "a/x/1"))[-1]
    selectors = [*selectors.split(), "marker"]
    live = broker.subscribe(*selectors, protocol=protocol, deleted="event")
    delete(broker, selector)
    notices = [deleted(name) for name in expected.split()]
    assert live.data(len(notices)) == notices
    after = live.last_event_id or cursor
    resumed = [broker.subscribe(*selectors, protocol=protocol, deleted="event", last_event_id=start)
               for start in (cursor, after)]
    assert received_so_far(broker, live, "marker") == []
    assert resumed[0].data(len(notices) + 1) == [*notices, "marker"]
    assert resumed[1].data(1) == ["marker"]
    assert all(event.id and event.type == "broker.deleted" for event in live.events[1:-1])


def test_deleted_escapes_the_topic(broker):
    topic = 'a/x","topic":"b\\'
    subscriber = broker.subscribe("a/*", deleted="event")
    delete(broker, topic)
    assert subscriber.take(1)[0].json() == {"topic": topic}


def test_a_conflating_stream_is_told_of_a_deletion_in_a_long_backlog(broker):
    cursor = broker.publish("m/a", "seen")
    delete(broker, "m/a")
    broker.admin.publish_all(("m/b", str(number)) for number in range(1000))
    subscriber = broker.subscribe("m/*", conflate=1, deleted="event", last_event_id=cursor)
    assert received_so_far(broker, subscriber, "m/c") == [deleted("m/a"), "999"]


def test_an_expired_topic_is_reported_as_deleted(broker):
    subscriber = broker.subscribe("a", deleted="event")
    broker.publish("a", "brief", ttl="100ms")
    assert subscriber.until("broker.deleted").data == deleted("a")
    # The event itself is left out if it expired before the worker read it.
    assert summarize(subscriber.events[1:-1]) in (["brief"], [])


@pytest.mark.config({"history.classes": [{"topics": ["t/*"], "max_events": 3, "max_bytes": "16MiB"}]})
def test_max_events_limits_replays_and_cursors_but_not_an_open_stream(broker):
    live = broker.subscribe("t/*")
    data = numbered(2000)
    ids = broker.admin.publish_all(("t/a", item) for item in data)
    assert live.data(2000) == data
    for selector in "t/a", "t/*":
        for parameters, expected in [({"replay": "all"}, data[-3:]), ({"replay": 10}, data[-3:]),
                                     ({"last_event_id": ids[-4]}, data[-3:]),
                                     ({"last_event_id": ids[-5]}, ["gap evicted", *data[-3:]])]:
            subscriber = broker.subscribe(selector, caught_up="event", **parameters)
            assert summarize(subscriber.take(len(expected) + 1)) == [*expected, '{"complete":true}']


@pytest.mark.config({"history.classes": [{"topics": ["k/*"], "keep": "latest", "max_bytes": "4MiB"}]})
def test_kept_events_replay_with_a_gap_only_for_what_was_evicted(broker):
    start = broker.publish("k/single", "only")
    broker.admin.publish_all([("k/double", "evicted"), ("k/double", "kept")])
    broker.publish("k/done", "last", final=True)
    flood(broker, "k/flood", 12)
    cases = [("k/single", {"replay": "all"}, ["only"]),
             ("k/double", {"replay": "all"}, ["gap evicted", "kept"]),
             ("k/double", {"last_event_id": start}, ["gap evicted", "kept"]),
             ("k/double k/single", {"replay": "latest"}, ["only", "kept"]),
             ("k/double k/single", {"replay": 5}, ["only", "kept"]),
             ("k/done", {"replay": "all"}, ["last", "end k/done finished"])]
    for _ in range(2):
        for selectors, parameters, expected in cases:
            subscriber = broker.subscribe(*selectors.split(), "marker", **parameters)
            assert received_so_far(broker, subscriber, "marker") == expected
            delete(broker, "marker")
        broker.restart()


@pytest.mark.config({**SMALL_HISTORY, "history.forget_after": "1s"})
def test_a_forgotten_topic_is_an_uncertain_gap_for_a_cursor_and_none_for_a_replay(broker):
    cursor = broker.publish("a", "seen")
    broker.publish("a", "lost")
    flood(broker)
    wait_until(lambda: broker.subscribe("a", missing=204).status == 204, "the topic to be forgotten")
    resumed, replaying = broker.subscribe("a", last_event_id=cursor), broker.subscribe("a", replay="all")
    assert received_so_far(broker, resumed, "a") == ["gap evicted?"]
    assert replaying.data(1) == ["marker"]
    assert broker.subscribe("a", last_event_id=replaying.events[0].id).data(1) == ["marker"]


def test_a_lost_range_does_not_count_against_a_topic_that_began_with_first(broker):
    broker.admin.publish_all(("old", data) for data in ["before", "to be damaged", "after"])
    broker.stop()
    damage_event(broker, "to be damaged")
    broker.start()
    assert received_so_far(broker, broker.subscribe("old", replay="all"), "old") == ["before", "gap evicted?", "after"]

    def is_complete(selector):
        caught_up = broker.subscribe(selector, replay="latest", caught_up="event").until("broker.caught_up")
        return caught_up.json()["complete"]

    wait_until(lambda: not is_complete("*"), "the damage that the replay found to become a lost range")
    assert is_complete("old")
    broker.publish("declared", "start", first=True)
    assert received_so_far(broker, broker.subscribe("declared", replay="all"), "declared") == ["start"]
