"""POST /events: bodies, errors, idempotency keys and finishing a topic."""

import pytest

from support import events_path, holds_for
from support.features.delivery import http1_and_http2
from support.features.tokens import key_setting

pytestmark = pytest.mark.config(open_publish=True)


def post(broker, body, *topics, key=None, protocol="http/1.1", **parameters):
    """Publishes over HTTP. Returns the event's id, or the status and error code of a refusal."""
    response = broker.request("POST", events_path(*topics or ["a"], **parameters),
                              {"Idempotency-Key": key} if key else {}, body, protocol)
    reply = response.json()
    return reply["id"] if response.status == 200 else (response.status, reply["error"]["code"])


def test_the_body_is_the_data_whatever_its_type(broker, protocol):
    subscriber = broker.subscribe("a", "b")
    bodies = [" a", "", "b\n", "x\revent: y", "a=1&b=%20+", '{"price": 19.990}', "é🙂" * 50_000]
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    ids = [broker.request("POST", events_path("a", "b", event="note"), headers, body,
                          protocol).json()["id"] for body in bodies]
    assert [(event.last_event_id, event.type, event.data) for event in subscriber.take(len(ids))] == [
        (event_id, "note", body.replace("\r", "\n")) for event_id, body in zip(ids, bodies)]


@http1_and_http2
def test_a_bad_publish_gets_400_and_publishes_nothing(broker, protocol):
    subscriber = broker.subscribe("*")
    for body, topic, parameters in [(b"\xff", "a", {}), ("x", "a/*", {}), ("x", "", {}),
                                    ("x", "a", {"event": "broker.end"}),
                                    ("x", "a", {"event": "a\nid: 1"}), ("x", "a", {"final": "maybe"}),
                                    ("x", "a", {"finish_after": "30"})]:
        assert post(broker, body, topic, protocol=protocol, **parameters) == (400, "bad_request")
    post(broker, "good")
    assert subscriber.data(1) == ["good"]


def test_pipelined_publishes_keep_their_order_around_refusals(broker):
    subscriber, connection = broker.subscribe("a"), broker.connect()
    topics = ["a" if number % 50 else "*" for number in range(1, 301)]
    connection.send("".join(f"POST /events?topic={topic} HTTP/1.1\r\nHost: h\r\n"
                            f"Content-Length: 3\r\n\r\n{number:03}"
                            for number, topic in enumerate(topics)))
    responses = [connection.response("POST").read_all() for _ in topics]
    assert [each.status for each in responses] == [200 if each == "a" else 400 for each in topics]
    accepted = [(response.json()["id"], f"{number:03}")
                for number, response in enumerate(responses) if response.status == 200]
    assert [(each.last_event_id, each.data) for each in subscriber.take(len(accepted))] == accepted


def test_a_chunked_body_is_one_event_even_when_a_character_spans_chunks(broker):
    subscriber, connection = broker.subscribe("a"), broker.connect()
    connection.send_request("POST", "/events?topic=a", {"Transfer-Encoding": "chunked"})
    for piece in (b"4;note=x\r\ncaf\xc3\r", b"\n1\r\n\xa9\r\n0\r\nSum: 1\r\n", b"\r\n"):
        connection.send(piece)
    assert connection.response("POST").read_all().status == 200
    assert connection.request("POST", "/events?topic=a", body="next").status == 200
    assert subscriber.data(2) == ["café", "next"]


def test_a_body_that_is_cut_short_is_not_published(broker):
    subscriber = broker.subscribe("a")
    for headers, body in (({"Content-Length": 9}, b"half"),
                          ({"Transfer-Encoding": "chunked"}, b"4\r\nhalf\r\n")):
        connection = broker.connect()
        connection.send_request("POST", "/events?topic=a", headers)
        connection.send(body)
        connection.close()
    holds_for(0.2, lambda: broker.stats()["events"]["published"] == 0)
    post(broker, "whole")
    assert subscriber.data(1) == ["whole"]


def test_expect_100_continue_is_answered_only_if_the_publish_can_succeed(broker):
    def ask(topic, length):
        connection = broker.connect()
        return connection.open("POST", events_path(topic),
                               {"Expect": "100-continue", "Content-Length": length})

    assert (ask("*", 2).status, ask("a", 2 << 20).status) == (400, 413)
    subscriber, interim = broker.subscribe("a"), ask("a", 2)
    assert interim.status == 100
    interim.connection.send("hi")
    assert interim.connection.response("POST").status == 200
    assert subscriber.data(1) == ["hi"]


def test_http2_bodies_may_interleave_beside_a_stream(broker):
    connection = broker.connect("h2")
    subscriber = broker.subscribe("a")
    assert connection.open("GET", events_path("other")).status == 200
    uploads = [connection.start("POST", events_path("a"), end_stream=False) for _ in range(20)]
    for number, upload in enumerate(uploads):
        upload.send_body(f"{number}-".encode(), end_stream=False)
    for number, upload in reversed(list(enumerate(uploads))):
        upload.send_body(f"{number}".encode())
    expected = {}
    for number, upload in enumerate(uploads):
        upload.wait_head()
        expected[upload.read_all().json()["id"]] = f"{number}-{number}"
    assert {event.last_event_id: event.data for event in subscriber.take(20)} == expected


def test_an_acknowledged_event_survives_a_kill_of_every_process(broker):
    event_id = post(broker, "kept")
    broker.kill()
    [event] = broker.start().subscribe("a", replay="all").take(1)
    assert (event.last_event_id, event.data) == (event_id, "kept")


def test_a_key_publishes_once_across_transports_and_restarts(broker):
    first = post(broker, "once", key="k")
    assert post(broker, "once", key="k", protocol="h2") == first
    assert broker.publish("a", "once", key="k") == first
    broker.restart()
    assert post(broker, "once", key="k") == first
    assert post(broker, "other", key="k") == post(broker, "once", "b", key="k") == (409, "key_conflict")
    post(broker, "end")
    assert broker.subscribe("*", replay="all").data(2) == ["once", "end"]


def test_final_finishes_the_topic_and_may_be_retried_with_its_key(broker):
    subscriber = broker.subscribe("a")
    last = post(broker, "last", key="k", final=1)
    event, end = subscriber.rest()
    assert (event.last_event_id, end.json()) == (last, {"topic": "a", "reason": "finished"})
    assert post(broker, "last", key="k", final=1) == last
    assert post(broker, "more", "b", "a") == (409, "topic_finished")
    assert broker.stats()["events"]["published"] == 1


def test_finish_after_abandons_a_topic_that_falls_silent(broker):
    subscriber = broker.subscribe("a")
    post(broker, "only", finish_after="200ms")
    assert subscriber.until("broker.end").json() == {"topic": "a", "reason": "abandoned"}


def test_open_publish_is_for_its_own_listener_and_for_publishing_alone(make_broker):
    broker = make_broker({"auth.keys": [key_setting()]})
    broker.config["listen"][0]["open_publish"] = True
    broker.configure({})
    broker.start()
    assert isinstance(post(broker, "x", token="junk"), str)
    assert post(broker, "x", protocol="https") == (401, "unauthorized")
    assert broker.subscribe("a").status == 401
