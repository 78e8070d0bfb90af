"""Resuming from a cursor, and the broker.gap event that reports what was missed."""

import pytest

from support import numbered, publishing
from support.features.delivery import SMALL_HISTORY, flood, http1_and_http2, received_so_far, summarize
from support.features.history import damage_event


def resume(broker, cursor, *topics, **options):
    return broker.subscribe(*topics, headers={"Last-Event-ID": cursor}, **options)


def current_cursor(broker):
    """A cursor that resumes with the next event to be published."""
    subscriber = broker.subscribe("*")
    cursor = subscriber.next_event().id
    subscriber.close()
    return cursor


@http1_and_http2
def test_resume_across_topics_keeps_the_order_of_publishing(broker, protocol):
    subscriber = broker.subscribe("a", "b", protocol=protocol)
    broker.publish("a", "seen")
    subscriber.take(1)
    subscriber.close()
    broker.admin.publish_all([("b", "1"), ("a", "2"), ("c", "other"), ("b", "3")])
    resumed = resume(broker, subscriber.last_event_id, "b", "a", protocol=protocol)
    assert received_so_far(broker, resumed, "a") == ["1", "2", "3"]
    assert (resumed.events[0].type, resumed.events[0].id) == ("broker.open", subscriber.last_event_id)


@http1_and_http2
def test_a_subscriber_with_no_events_resumes_from_the_id_of_broker_open(broker, protocol):
    for data in "on an empty history", "after other events":
        subscriber = broker.subscribe("a", protocol=protocol)
        cursor = subscriber.next_event().id
        subscriber.reset()
        broker.publish("a", data)
        resumed = resume(broker, cursor, "a", protocol=protocol)
        assert received_so_far(broker, resumed, "a") == [data]


@http1_and_http2
def test_the_header_wins_over_the_query_and_either_over_replay(broker, protocol):
    ids = broker.admin.publish_all(("a", data) for data in "123")
    cases = [(None, ids[0], "23"), (ids[1], ids[0], "3"), ("", ids[0], "23"), ("", "", "123")]
    subscribers = [broker.subscribe("a", protocol=protocol, last_event_id=query, replay="all",
                                    headers=None if header is None else {"Last-Event-ID": header})
                   for header, query, _ in cases]
    broker.admin.call("finish", topic="a")
    for subscriber, (_, _, expected) in zip(subscribers, cases):
        assert summarize(subscriber.rest()) == [*expected, "end a finished"]


@http1_and_http2
def test_resuming_while_publishing_goes_on_repeats_and_drops_nothing(broker, protocol):
    cursor, received = current_cursor(broker), []
    with publishing(broker, "a", pause=0) as published:
        for count in range(1, 20):
            subscriber = resume(broker, cursor, "a", protocol=protocol)
            received += subscriber.data(count)
            cursor = subscriber.last_event_id
            subscriber.reset()
    assert received + received_so_far(broker, resume(broker, cursor, "a"), "a") == published


@http1_and_http2
def test_a_junk_foreign_or_future_id_gives_a_gap_and_then_live_events(start_broker, protocol):
    broker = start_broker()
    foreign = start_broker({"workers": 1}).publish("a", "on another broker")
    epoch, _, _ = broker.publish("a", "old").rpartition("-")
    cursors = ["junk", "0", "-", "é", "x" * 2000, foreign, f"{epoch}-999999", f"{epoch}-{10 ** 30}"]
    subscribers = [broker.subscribe("a", protocol=protocol, last_event_id=cursor, replay="all")
                   for cursor in cursors]
    broker.publish("a", "live")
    for cursor, subscriber in zip(cursors, subscribers):
        gap, event = subscriber.take(2)
        assert gap.json() == {"reason": "unknown_cursor", "certain": False}
        repeated = cursor if cursor in (foreign, f"{epoch}-999999") else None
        assert (subscriber.events[0].id, event.data) == (repeated, "live")
        assert resume(broker, gap.id, "a").data(1) == ["live"]


@http1_and_http2
@pytest.mark.config(SMALL_HISTORY)
def test_an_evicted_resume_point_gives_one_gap_and_then_what_is_retained(broker, protocol):
    seen = broker.publish("a/1", "seen")
    broker.admin.publish_all([("a/1", "lost"), ("a/2", "lost")])
    flood(broker)
    broker.publish("a/2", "retained")
    for selectors in ["a/1", "a/2"], ["a/*"]:
        gap, event = resume(broker, seen, *selectors, protocol=protocol).take(2)
        assert summarize([gap, event]) == ["gap evicted", "retained"]
        assert resume(broker, gap.id, *selectors, protocol=protocol).data(1) == ["retained"]


@http1_and_http2
@pytest.mark.config(SMALL_HISTORY)
def test_eviction_on_other_topics_or_of_what_was_seen_is_no_gap(broker, protocol):
    connected = broker.subscribe("a/*", protocol=protocol)
    seen = broker.publish("a/1", "seen")
    connected.take(1)
    flood(broker)
    resumed = resume(broker, seen, "a/1", "b/*", protocol=protocol)
    broker.publish("a/1", "next")
    assert connected.data(1) == resumed.data(1) == ["next"]


@pytest.mark.config({**SMALL_HISTORY, "workers": 1})
def test_a_worker_that_missed_evicted_events_sends_gaps_only_to_affected_streams(broker):
    affected, bystander = broker.subscribe("a"), broker.subscribe("b", protocol="h2c")
    with broker.paused(broker.worker_pids()[0]):
        broker.publish("a", "lost")
        flood(broker)
    assert received_so_far(broker, affected, "a") == ["gap evicted"]
    assert received_so_far(broker, bystander, "b") == []


@http1_and_http2
@pytest.mark.config({**SMALL_HISTORY,
                     "history.classes": [{"topics": ["user/inbox"], "max_bytes": "4MiB"}]})
def test_eviction_spares_another_class_and_is_reported_in_one_gap(broker, protocol):
    cursor = current_cursor(broker)
    for data in numbered(50, 4000):
        broker.admin.publish_all([("user/inbox", data), ("user/tokens", "lost")])
    flood(broker)
    inbox = resume(broker, cursor, "user/inbox", protocol=protocol)
    both = resume(broker, cursor, "user/*", protocol=protocol)
    assert received_so_far(broker, inbox, "user/inbox") == numbered(50, 4000)
    assert summarize(both.take(52)) == ["gap evicted", *numbered(50, 4000), "marker"]


@http1_and_http2
def test_damage_in_the_history_is_a_gap_in_its_place(broker, protocol):
    cursor = current_cursor(broker)
    broker.admin.publish_all(("a", data) for data in ["before", "to be damaged", "after"])
    broker.stop()
    damage_event(broker, "to be damaged")
    broker.start()
    events = resume(broker, cursor, "a", protocol=protocol).take(3)
    assert summarize(events) == ["before", "gap evicted?", "after"]
    assert resume(broker, events[1].id, "a", protocol=protocol).data(1) == ["after"]


@http1_and_http2
def test_a_restart_in_the_middle_of_an_answer_leaves_its_text_exact(broker, protocol):
    tokens = [[" word", "\n", "", "é ", "\n\n"][number % 5] * (1 + number % 3)
              for number in range(500)]
    subscriber = broker.subscribe("answer", protocol=protocol)
    broker.admin.publish_all(("answer", token) for token in tokens[:250])
    broker.restart()
    first = [event.data for event in subscriber.rest() if event.type == "message"]
    broker.admin.publish_all(("answer", token) for token in tokens[250:400])
    resumed = resume(broker, subscriber.last_event_id, "answer", protocol=protocol)
    broker.admin.publish_all(("answer", token) for token in tokens[400:])
    broker.admin.call("finish", topic="answer")
    assert first + summarize(resumed.rest()) == [*tokens, "end answer finished"]
