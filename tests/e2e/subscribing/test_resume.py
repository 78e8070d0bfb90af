"""Resuming from a cursor, and the broker.gap event that reports what was missed."""

import pytest

from support import numbered, publishing
from support.delivery import SMALL_HISTORY, both_versions, brief, flood, so_far


def resume(broker, cursor, *topics, **options):
    return broker.subscribe(*topics, headers={"Last-Event-ID": cursor}, **options)


def present(broker):
    """A cursor from before whatever is published next."""
    subscriber = broker.subscribe("*")
    cursor = subscriber.next_event().id
    subscriber.close()
    return cursor


@both_versions
def test_resume_across_topics_keeps_the_order_of_publishing(broker, protocol):
    subscriber = broker.subscribe("a", "b", protocol=protocol)
    broker.publish("a", "seen")
    subscriber.take(1)
    subscriber.close()
    broker.admin.publish_all([("b", "1"), ("a", "2"), ("c", "other"), ("b", "3")])
    resumed = resume(broker, subscriber.last_event_id, "b", "a", protocol=protocol)
    assert so_far(broker, resumed, "a") == ["1", "2", "3"]
    assert (resumed.events[0].type, resumed.events[0].id) == ("broker.open", None)


@both_versions
def test_a_quiet_subscriber_resumes_from_the_id_of_its_opening(broker, protocol):
    for data in "on an empty history", "after other events":
        subscriber = broker.subscribe("a", protocol=protocol)
        cursor = subscriber.next_event().id
        subscriber.reset()
        broker.publish("a", data)
        assert so_far(broker, resume(broker, cursor, "a", protocol=protocol), "a") == [data]


@both_versions
def test_the_header_wins_over_the_query_and_either_over_replay(broker, protocol):
    ids = broker.admin.publish_all(("a", data) for data in "123")
    cases = [(None, ids[0], "23"), (ids[1], ids[0], "3"), ("", ids[0], "23"), ("", "", "123")]
    subscribers = [broker.subscribe("a", protocol=protocol, last_event_id=query, replay="all",
                                    headers=None if header is None else {"Last-Event-ID": header})
                   for header, query, _ in cases]
    broker.admin.call("finish", topic="a")
    for subscriber, (_, _, expected) in zip(subscribers, cases):
        assert brief(subscriber.rest()) == [*expected, "end a finished"]


@both_versions
def test_resuming_while_publishing_goes_on_repeats_and_drops_nothing(broker, protocol):
    cursor, received = present(broker), []
    with publishing(broker, "a", pause=0) as published:
        for count in range(1, 20):
            subscriber = resume(broker, cursor, "a", protocol=protocol)
            received += subscriber.data(count)
            cursor = subscriber.last_event_id
            subscriber.reset()
    assert received + so_far(broker, resume(broker, cursor, "a"), "a") == published


@both_versions
def test_a_junk_foreign_or_future_id_gives_a_gap_and_then_live_events(start_broker, protocol):
    broker = start_broker()
    foreign = start_broker({"workers": 1}).publish("a", "on another broker")
    epoch, _, _ = broker.publish("a", "old").rpartition("-")
    cursors = ["junk", "0", "-", "é", "x" * 2000, foreign, f"{epoch}-999999", f"{epoch}-{10 ** 30}"]
    subscribers = [broker.subscribe("a", protocol=protocol, last_event_id=cursor, replay="all")
                   for cursor in cursors]
    broker.publish("a", "live")
    for subscriber in subscribers:
        gap, event = subscriber.take(2)
        assert gap.json() == {"reason": "unknown_cursor", "certain": False}
        assert (subscriber.events[0].id, event.data) == (None, "live")
        assert resume(broker, gap.id, "a").data(1) == ["live"]


@both_versions
@pytest.mark.config(SMALL_HISTORY)
def test_an_evicted_resume_point_gives_one_gap_and_then_what_is_retained(broker, protocol):
    seen = broker.publish("a/1", "seen")
    broker.admin.publish_all([("a/1", "lost"), ("a/2", "lost")])
    flood(broker)
    broker.publish("a/2", "retained")
    for selectors in ["a/1", "a/2"], ["a/*"]:
        gap, event = resume(broker, seen, *selectors, protocol=protocol).take(2)
        assert brief([gap, event]) == ["gap evicted", "retained"]
        assert resume(broker, gap.id, *selectors, protocol=protocol).data(1) == ["retained"]


@both_versions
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
def test_a_worker_that_missed_evicted_events_tells_only_the_streams_that_lost_some(broker):
    loser, bystander = broker.subscribe("a"), broker.subscribe("b", protocol="h2c")
    with broker.paused(broker.worker_pids()[0]):
        broker.publish("a", "lost")
        flood(broker)
    assert so_far(broker, loser, "a") == ["gap evicted"]
    assert so_far(broker, bystander, "b") == []


@both_versions
@pytest.mark.config({**SMALL_HISTORY,
                     "history.classes": [{"topics": ["user/inbox"], "max_bytes": "4MiB"}]})
def test_a_flood_spares_another_class_and_its_loss_is_told_once(broker, protocol):
    cursor = present(broker)
    for data in numbered(50, 4000):
        broker.admin.publish_all([("user/inbox", data), ("user/tokens", "lost")])
    flood(broker)
    inbox = resume(broker, cursor, "user/inbox", protocol=protocol)
    both = resume(broker, cursor, "user/*", protocol=protocol)
    assert so_far(broker, inbox, "user/inbox") == numbered(50, 4000)
    assert brief(both.take(52)) == ["gap evicted", *numbered(50, 4000), "marker"]


@both_versions
def test_damage_in_the_history_is_a_gap_in_its_place(broker, protocol):
    cursor = present(broker)
    broker.admin.publish_all(("a", data) for data in ["before", "to be damaged", "after"])
    broker.stop()
    [segment] = [path for path in broker.history_dir.rglob("*")
                 if path.is_file() and b"to be damaged" in path.read_bytes()]
    segment.write_bytes(segment.read_bytes().replace(b"to be damaged", b"to be dAmaged"))
    broker.start()
    events = resume(broker, cursor, "a", protocol=protocol).take(3)
    assert brief(events) == ["before", "gap evicted?", "after"]
    assert resume(broker, events[1].id, "a", protocol=protocol).data(1) == ["after"]


@both_versions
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
    assert first + brief(resumed.rest()) == [*tokens, "end answer finished"]
