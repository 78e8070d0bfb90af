"""The command `why`, with each of its outcomes."""

import re

import pytest

from support import Subscriber, block_streams, wait_until
from support.features.durable import DURABLE, DurableStream
from support.features.mercure import SETTINGS, Hub, token_0
from support.features.tokens import bearer, key_setting, mint, signing_key

AUTH = {"auth.keys": [key_setting()]}
TIME = r"\d{4}-\d\d-\d\dT[\d:.]+Z"
pytestmark = pytest.mark.config(AUTH)


def subscribe(broker, *topics, subject="ann", **parameters):
    subscriber = broker.subscribe(*topics, token=mint(["*"], sub=subject), **parameters)
    assert subscriber.stream_id
    return subscriber


def close(broker, subscriber):
    subscriber.close()
    broker.end_reason(subscriber.stream_id)


def assert_why(broker, event, outcome, pattern, subscriber=None, subject="ann"):
    reply = broker.admin.call("why", subject=subject, event=event)
    assert (reply["outcome"], reply["stream"]) == (outcome, subscriber and subscriber.stream_id), reply
    assert re.search(pattern, reply["answer"]), reply


def test_written_names_the_stream_and_when_it_was_open(broker):
    subscribe(broker, "other")
    subscriber = subscribe(broker, "a/*")
    event = broker.publish("a/1", "x")
    subscriber.data(1)
    assert_why(broker, event, "written", f'"a/1" at {TIME}.*has been open since {TIME}.$', subscriber)
    close(broker, subscriber)
    broker.admin.call("upgrade")
    assert_why(broker, event, "written", rf"was open from {TIME} to {TIME} \(client_closed\)", subscriber)
    result = broker.ssectl("why", "--subject", "ann", "--event", event)
    assert f"It was written to stream {subscriber.stream_id}" in " ".join(result.stdout.split())


def test_no_stream_was_open_until_one_resumes_from_before_the_event(broker):
    subscribe(broker, "a", subject="bob")
    cursor = broker.publish("a", "1")
    assert_why(broker, cursor, "no_stream", "No stream of this subject was open")
    earlier = subscribe(broker, "a")
    close(broker, earlier)
    ended_ms = broker.wait_listed("ended", earlier.stream_id)["ended_ago_ms"]
    wait_until(lambda: broker.wait_listed("ended", earlier.stream_id)["ended_ago_ms"] > ended_ms + 2)
    event = broker.publish("a", "2")
    assert_why(broker, event, "no_stream", "The last one before it was", earlier)
    assert_why(broker, event, "no_stream", "no cursor and no replay", subscribe(broker, "a"))
    resumed = subscribe(broker, "a", last_event_id=cursor)
    resumed.data(1)
    assert_why(broker, event, "written", "It was written", resumed)
    assert_why(broker, cursor, "no_stream", f"resumed after {cursor}",
               subscribe(broker, "a", subject="cat", last_event_id=cursor), subject="cat")


def test_a_stream_on_other_topics_did_not_match(broker):
    subscriber = subscribe(broker, "user/1", "news/*")
    assert_why(broker, broker.publish("user/01", "x"), "no_match",
               r'selects only "user/1", "news/\*"', subscriber)


def test_a_stream_that_does_not_read_is_behind(broker):
    subscriber = subscribe(broker, "a")
    block_streams(broker, "a")
    event = broker.publish("a", "x")
    assert_why(broker, event, "behind", r"(The event is|About (?!1 )\d+ events are) waiting", subscriber)
    close(broker, subscriber)
    assert_why(broker, event, "behind", "if it resumes", subscriber)


@pytest.mark.config({**AUTH, "history.max_bytes": "4MiB"})
def test_an_evicted_event_was_lost_in_a_gap_or_is_too_old(broker):
    cursor = broker.publish("a", "1")
    reader = subscribe(broker, "a", subject="bob")
    event = broker.publish("a", "2")
    reader.data(1)
    broker.admin.publish_all([("filler", "x" * 50_000)] * 100)
    wait_until(lambda: not broker.admin.call("event", id=event)["retained"])
    assert_why(broker, event, "too_old", "no longer reach back")
    assert_why(broker, event, "too_old", "If it was on the stream's topics", reader, subject="bob")
    subscriber = subscribe(broker, "a", last_event_id=cursor)
    subscriber.until("broker.gap")
    later = broker.publish("a", "3")
    subscriber.until("message")
    assert_why(broker, event, "gap", "lost in that gap", subscriber)
    assert_why(broker, later, "written", "It was written", subscriber)


@pytest.mark.config({**AUTH, "history.max_bytes": "4MiB"})
def test_a_blocked_stream_is_still_behind_once_the_event_is_evicted(broker):
    # A full HTTP/2 window stays full, whereas a full socket may take some more bytes later.
    subscriber = Subscriber(broker.connect("h2c", window=1000), "a", token=mint(["a"], sub="ann"))
    subscribe(broker, "quiet", subject="bob")
    block_streams(broker, "a")
    event = broker.publish("a", "x")
    broker.admin.publish_all([("filler", "x" * 50_000)] * 100)
    wait_until(lambda: not broker.admin.call("event", id=event)["retained"])
    assert_why(broker, event, "behind", "can no longer get it", subscriber)
    assert broker.admin.call("why", subject="bob", event=event)["outcome"] == "too_old"


def test_an_unknown_cursor_is_a_gap(broker):
    event = broker.publish("a", "x")
    subscriber = subscribe(broker, "a", last_event_id="junk")
    subscriber.until("broker.gap")
    assert_why(broker, event, "gap", 'resumed from "junk"', subscriber)


def test_a_partial_replay_is_never_reported_as_written(broker):
    event, _ = broker.publish("a", "1"), broker.publish("a", "2")
    subscriber = subscribe(broker, "a", replay="latest")
    assert subscriber.data(1) == ["2"]
    assert_why(broker, event, "skipped", "only the newest", subscriber)
    everything = subscribe(broker, "a", replay="all")
    everything.data(2)
    assert_why(broker, event, "written", "It was written", everything)


@pytest.mark.config({**AUTH, "limits.streams_per_subject": 1})
def test_a_refused_request_is_given_with_its_cause(broker):
    broker.subscribe("a", token=mint(["a"], sub="ann", exp=1))
    broker.subscribe("a", token=mint(["a"], sub="bob", key=signing_key("HS256", "old")))
    subscribe(broker, "other", subject="cat")
    broker.subscribe("a", token=mint(["a"], sub="cat")).until("broker.bye")
    # The worker records this refusal just after it has sent the answer.
    wait_until(lambda: "limits.streams_per_subject" in str(broker.admin.call("refused")))
    event = broker.publish("a", "x")
    assert_why(broker, event, "refused", rf"refused at {TIME} \(unauthorized\): the token has expired")
    assert_why(broker, event, "refused", "signature.*was not verified", subject="bob")
    assert_why(broker, event, "refused", "limits.streams_per_subject", subject="cat")
    assert_why(broker, broker.publish("b", "x"), "no_stream", "No stream")


@pytest.mark.config({**AUTH, "workers": 1})
def test_the_records_do_not_reach_past_a_restart_or_a_thousand_later_streams(broker):
    before_restart = broker.publish("a", "1")
    broker.restart()
    assert_why(broker, before_restart, "too_old", f"have ended since {TIME}")

    subscriber = subscribe(broker, "a")
    event = broker.publish("a", "2")
    subscriber.data(1)
    close(broker, subscriber)
    token = mint(["b"], sub="bob")
    for _ in range(1100):
        broker.subscribe("b", token=token).close()
    assert_why(broker, event, "too_old", "no longer reach back")


def test_why_knows_the_hubs_ids_and_patterns_and_what_durable_reads_leave_out(start_broker):
    broker = start_broker({**AUTH, **SETTINGS, **DURABLE}, listeners=("plain",))
    hub = Hub(broker)
    template = hub.subscribe(token_0("subscribe", sub="ann"), topic="https://shop.example/books/{id}")
    url_pattern = hub.subscribe(token_0("subscribe", sub="bob"), match_urlpattern="/books/:id")
    book, relative = hub.publish("https://shop.example/books/1", "x"), hub.publish("/books/2", "y")
    assert (template.data(1), url_pattern.data(1)) == (["x"], ["y"])
    assert [broker.admin.call("why", subject=subject, event=event)["outcome"]
            for subject in ("ann", "bob") for event in (book, relative)
            ] == ["written", "no_match", "no_match", "written"]
    assert broker.admin.call("event", id=book)["topics"] == ["https://shop.example/books/1"]

    stream = DurableStream(broker, "log", headers=bearer(mint(["*"], ["*"], sub="cat"))).create("z")
    assert stream.read() == b"z"
    record = broker.admin.call("topic", topic="log")["last_id"]
    assert_why(broker, record, "no_stream", "may have got it from a plain read", subject="cat")
