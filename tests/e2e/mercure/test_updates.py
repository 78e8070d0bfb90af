"""Publishing to the hub, and what its subscribers receive."""

import itertools
import json
import re

import pytest

from support.features.mercure import HUB, SETTINGS, Hub, data_until, detail, failure, token_0, token_1
from support.features.tokens import key_setting, mint


@pytest.mark.parametrize("protocol", ["http/1.1", "h2c"])
def test_an_update_arrives_with_its_type_retry_id_and_lines(hub, protocol):
    hub.protocol = protocol
    subscriber = hub.subscribe(topic=["a b", "b"], headers={"Accept": "text/event-stream"})
    assert subscriber.status == 200 and "last-event-id" not in subscriber.headers
    assert [subscriber.headers[name] for name in ("content-type", "cache-control", "x-accel-buffering")
            ] == ["text/event-stream", "private, no-store", "no"]

    response = hub.post(topic=["a b", "b"], data="1\r2\r\n3\n", id="my id", type="t", retry="70", x="y")
    assert (response.headers["content-type"], response.body) == ("text/plain; charset=utf-8", b"my id")
    generated = hub.post(topic="b", id="", type="", retry="").body.decode()
    assert re.fullmatch(r"urn:sse-broker:[0-9a-f]+-2", generated)
    subscriber.take(2)
    assert subscriber.raw.decode() == (
        ":\nretry: 70\nevent: t\ndata: 1\ndata: 2\ndata: 3\ndata: \nid: my id\n\n"
        f"data: \nid: {generated}\n\n")


def test_a_large_update_is_sent_in_parts_with_its_own_id(hub):
    subscribers = [hub.subscribe(topic="a") for _ in range(3)]
    for size in range(32700, 32790, 9), [1 << 20]:
        for length in size:
            hub.publish("a", "x" * length, id=f"id of {length}", retry="5")
            for subscriber in subscribers:
                event, = subscriber.take(1)
                assert (len(event.data), event.id, event.retry) == (length, f"id of {length}", 5)


def test_selectors_of_every_kind_get_each_matching_update_once(hub):
    long_topic = "https://example.com/" + "x" * 4076
    topics = ["https://example.com/books/1", "https://example.com/books/1/reviews", "books/*x",
              "HTTPS://Example.com:443/a/../books/2", "/books/3", "https://example.com/books/{id}",
              "{not a template", long_topic]
    cases = [({"topic": "https://example.com/books/{id}"}, [0, 5]),
             ({"topic": ["https://example.com/{+path}", topics[0], topics[0]]}, [0, 1, 7]),
             ({"topic": "{not a template"}, [6]),
             ({"topic": "https://example.com/books/*"}, []),
             ({"topic": "*", "matchday": "1"}, range(8)),
             ({"match": ["https://example.com/books/{id}", long_topic], "match_exact": "/books/3"}, [4, 5, 7]),
             ({"match_urlpattern": "https://example.com/books/:id"}, [0, 3, 5]),
             ({"match_urlpattern": "https://hub.example/books/*"}, [4]),
             ({"match_urlpattern": ["/books/:id", "*"]}, range(8))]

    def subscribe(**more):
        return [hub.subscribe(**{**query, "topic": [*_listed(query.get("topic")), "end"]}, **more)
                for query, _ in cases]

    live = subscribe()
    for number, topic in enumerate(topics):
        hub.publish(topic, str(number))
    hub.publish("end", "end")
    for subscribers in live, subscribe(lastEventID="earliest"):
        for subscriber, (query, expected) in zip(subscribers, cases):
            assert data_until(subscriber, "end") == [str(number) for number in expected], query


def _listed(value):
    return [value] if isinstance(value, str) else value or []


def test_a_thousand_topics_and_selectors_are_taken(hub):
    names = [str(number) for number in range(1000)]
    subscriber = hub.subscribe(topic=names)
    hub.publish(names, "once")
    hub.publish("999", "end")
    assert data_until(subscriber, "end") == ["once"]


def test_patterns_beyond_the_budget_for_matching_still_get_only_their_updates(start_hub):
    hub = start_hub({"workers": 1})
    marks = ["".join(pair) for pair in itertools.product("!$&()", repeat=2)]
    subscribers = [hub.subscribe(topic=[f"{{a{n}}}" + "{b}" * 20 + mark for n in range(5)] + ["end"])
                   for mark in marks]
    for mark in marks:
        hub.publish("x" + mark, mark)
    hub.publish("end", "end")
    assert [data_until(subscriber, "end") for subscriber in subscribers] == [[mark] for mark in marks]


def test_bad_subscriptions_get_400_and_the_cause(hub):
    for query, words in [
        ({}, "no selector"), ({"topic": ""}, "is empty"), ({"topic": "a\nb"}, "control character"),
        ({"topic": [str(n) for n in range(1001)]}, "more than 1,000"),
        ({"match": [str(n) for n in range(101)]}, "more than 100"),
        ({"match": "x" * 4097}, "longer than 4,096"), ({"match": b"\xff"}, "not UTF-8"),
        ({"match": "a\u200b"}, "format character"), ({"match": "a", "MATCH_x": "b"}, "match_urlpattern"),
        ({"matchURLPattern": "/a"}, "match_urlpattern"),
        ({"match_urlpattern": r"/books/(\d+)"}, "regular expression"),
        ({"match_urlpattern": "/{a"}, "unbalanced"), ({"topic": "{a}" * 33}, "more than 32"),
    ]:
        status, message = failure(hub.subscribe(**query))
        assert status == 400 and words in message, (query, message)


def test_bad_updates_get_their_status_and_the_cause_and_nothing_is_sent(start_hub):
    hub = start_hub({"limits.event_bytes": "1000B"})
    subscriber = hub.subscribe(topic="*")
    old, new = token_0("publish", "*"), token_1(detail("publish", "*"))
    for fields, statuses, words in [
        ({"topic": []}, (400, 400), "no topic"), ({"topic": ["a", ""]}, (400, 400), "topic is empty"),
        ({"topic": ["a"] * 1001}, (400, 400), "1,000"), ({"topic": "x" * 4097}, (400, 400), "4,096"),
        ({"topic": "*"}, (400, 400), "wildcard"), ({"data": b"\xff"}, (400, 400), "not UTF-8"),
        ({"id": "earliest"}, (400, 400), "earliest"), ({"id": "#1"}, (400, 400), "start with #"),
        ({"id": "a\nb"}, (400, 400), "id holds"), ({"type": "a\rb"}, (400, 400), "type holds"),
        ({"type": "broker.end"}, (400, 400), "broker."), ({"retry": "-1"}, (400, 400), "digits only"),
        ({"retry": str(2 ** 64)}, (400, 400), "below 2^64"), ({"retry": "0" * 21}, (400, 400), "20 digits"),
        ({"retry": "9" * 30 + "s"}, (400, 400), "digits only"),
        ({"data": "x" * 1001}, (413, 413), "limits.event_bytes"),
        ({"body": b"topic=a&data=100%"}, (400, 400), "%25"),
        ({"topic": ["a", f"https://any.example{HUB}/x"]}, (403, 400), "reserved"),
        ({"topic": "mercure/subscriptions"}, (403, 400), "reserved"),
        ({"topic": "/x/../.well-known/%6Dercure"}, (200, 400), "reserved"),
        ({"topic": "#general"}, (200, 400), "reserved"),
        ({"topic": f"/x?{HUB}"}, (403, 200), "reserved"), ({"type": "mercure"}, (200, 400), "hub's own"),
        ({"topic": "a\u202e"}, (200, 400), "format character"),
    ]:
        for token, status in zip((old, new), statuses):
            response = hub.post(token, **{"topic": "a", "data": "accepted", **fields})
            assert response.status == status, (fields, response.body)
            assert status == 200 or words in failure(response)[1], response.body
    assert hub.post(topic="a", unknown="x" * (2 << 20)).status == 413
    hub.publish("a", "end")
    assert data_until(subscriber, "end") == ["accepted"] * 5


def test_a_repeated_idempotency_key_publishes_once(hub):
    def post(**fields):
        return hub.post(headers={"Idempotency-Key": "k"}, topic="a", data="x", **fields)
    assert post().body == post().body
    assert post(private="on").status == post(id="other").status == 409


def test_the_hub_and_events_share_topics_and_the_stream_table(start_hub):
    hub = start_hub({"auth.keys": [key_setting()], "liveness.heartbeat": "50ms"})
    broker = hub.broker
    granted = hub.subscribe(token_0("subscribe", "job/{id}", sub="ann"), topic="job/1")
    anonymous = hub.subscribe(topic="job/{id}")
    native = broker.subscribe("job/1", token=mint(["job/*"]))
    assert broker.subscribe("job/1").status == 401

    hub.publish("job/1", "update", id="own")
    native_id = broker.publish("job/1", "native", final=True)
    assert [event.data for event in native.take(2)] == ["update", "native"]
    assert "own" not in native.raw.decode()
    assert [event.id for event in granted.take(2)] == ["own", f"urn:sse-broker:{native_id}"]
    assert failure(hub.post(topic="job/1"))[0] == 409

    hub.publish("job/2", "end")
    assert data_until(anonymous, "end") == ["update"]
    while granted.parser.comments < 3:
        assert granted.read(), "a finished topic must not end the stream"
    assert '"job/{id}"' in json.dumps(broker.streams())
    broker.admin.call("revoke", subject="ann")
    assert granted.rest() == [] and granted.raw.endswith(b": revoked\n")
    assert failure(hub.subscribe(token_0("subscribe", "*", sub="ann"), topic="a")) == (
        401, "the token was revoked")


def test_a_subscriber_over_a_limit_is_told_to_reconnect(start_hub):
    hub = start_hub({"limits.streams_per_address": 1})
    hub.subscribe(topic="a")
    shed = hub.subscribe(topic="a")
    assert (shed.status, shed.rest(), shed.raw) == (200, [], b": overloaded\n")


def test_the_hub_is_off_until_it_is_configured(broker):
    hub = Hub(broker)
    assert hub.subscribe(topic="a").status == 404
    broker.reload({"mercure": {**SETTINGS["mercure"], "url": None}})
    assert hub.subscribe(topic="a").status == 200
    assert hub.get("/.well-known/oauth-protected-resource" + HUB).json()["resource"] == broker.url(HUB)
