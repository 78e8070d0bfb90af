"""HTTP/1.0 and 1.1 on every kind of listener: framing, keep-alive and bad requests."""

import socket

import pytest

from support import Subscriber, end_reasons, events_path, wait_until

HEALTH = b"GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n"
POST = b"POST /events?topic=news HTTP/1.1\r\nHost: a\r\n"
MALFORMED = {
    "no version": b"GET /healthz\r\n\r\n",
    "not HTTP": b"\x00\x01\x02 hello\r\n\r\n",
    "no Host": b"GET /healthz HTTP/1.1\r\n\r\n",
    "two Hosts": b"GET /healthz HTTP/1.1\r\nHost: a\r\nHost: b\r\n\r\n",
    "folded header": b"GET /healthz HTTP/1.1\r\nHost: a\r\nX: 1\r\n 2\r\n\r\n",
    "space before colon": b"GET /healthz HTTP/1.1\r\nHost : a\r\n\r\n",
    "NUL in a value": b"GET /healthz HTTP/1.1\r\nHost: a\r\nX: \x00\r\n\r\n",
    "two framings": POST + b"Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    "two lengths": POST + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\nab",
    "negative length": POST + b"Content-Length: -1\r\n\r\n",
    "bad chunk size": POST + b"Transfer-Encoding: chunked\r\n\r\nxyz\r\n",
    "chunk too long": POST + b"Transfer-Encoding: chunked\r\n\r\n1\r\nabc\r\n0\r\n\r\n",
}


def assert_refused(response, status):
    assert response.status == status
    error = response.json()["error"]
    assert error["code"] and error["message"]


def test_a_stream_has_its_headers_at_once_and_the_framing_of_its_protocol(broker, protocol):
    subscriber = broker.subscribe("news", protocol=protocol)
    assert subscriber.status == 200
    assert subscriber.headers["content-type"] == "text/event-stream; charset=utf-8"
    assert subscriber.headers["cache-control"] == "no-store, no-transform"
    assert subscriber.headers["x-accel-buffering"] == "no"
    assert "content-length" not in subscriber.headers
    chunked = protocol in ("http/1.1", "https")
    assert subscriber.headers.get("transfer-encoding") == ("chunked" if chunked else None)


@pytest.mark.config(listeners=("plain", "ipv6", "unix"))
def test_every_kind_of_listener_serves_every_plain_protocol(broker):
    subscribers = {(name, protocol): endpoint.subscribe("news", protocol=protocol)
                   for name, endpoint in broker.endpoints.items()
                   for protocol in ("http/1.0", "http/1.1", "h2c")}
    broker.publish("news", "hello")
    for (name, _), subscriber in subscribers.items():
        assert subscriber.data(1) == ["hello"]
        if name != "unix":
            [stream] = broker.streams(id=subscriber.stream_id)
            host = "[::1]" if name == "ipv6" else "127.0.0.1"
            assert stream["peer"] == f"{host}:{subscriber.connection.socket.getsockname()[1]}"
        subscriber.close()
    assert end_reasons(broker.wait_live(0)) == {"client_closed": 9}


def test_a_connection_is_kept_after_answers_and_refusals_and_may_then_stream(broker):
    connection = broker.connect()
    assert connection.request("GET", "/healthz").status == 200
    assert_refused(connection.request("GET", "/nowhere"), 404)
    assert_refused(connection.request("GET", "/events"), 400)
    refusal = connection.request("DELETE", events_path("news"))
    assert_refused(refusal, 405)
    assert "GET" in refusal.headers["allow"]
    assert connection.request("HEAD", "/healthz").status == 200
    subscriber = Subscriber(connection, "news")
    broker.publish("news", "hello")
    assert subscriber.data(1) == ["hello"]


def test_pipelined_requests_are_answered_in_order(broker):
    connection = broker.connect()
    connection.send((HEALTH + HEALTH.replace(b"healthz", b"nowhere")) * 200)
    assert [connection.response().read_all().status for _ in range(400)] == [200, 404] * 200


@pytest.mark.parametrize("protocol, headers", [("http/1.0", {}),
                                               ("http/1.1", {"Connection": "close"})])
def test_a_connection_without_keep_alive_closes_after_the_answer(broker, protocol, headers):
    connection = broker.connect(protocol)
    assert connection.request("GET", "/healthz", headers).status == 200
    assert connection.wait_closed(timeout=5) == b""
    assert not connection.was_reset


def test_a_client_that_half_closes_after_a_plain_request_gets_its_answer(broker):
    connection = broker.connect()
    connection.send(HEALTH)
    connection.socket.shutdown(socket.SHUT_WR)
    assert connection.response().read_all().status == 200


def test_a_request_may_arrive_a_byte_at_a_time(broker):
    connection = broker.connect()
    for byte in b"GET /events?topic=news HTTP/1.1\r\nHost: a\r\n\r\n":
        connection.send(bytes([byte]))
        broker.stats()  # Lets the worker see this byte alone.
    assert connection.response().status == 200


def test_what_follows_a_subscription_on_its_connection_is_never_a_request(broker):
    subscriber = broker.subscribe("news")
    subscriber.connection.send(HEALTH)
    broker.publish("news", "hello")
    assert subscriber.data(1) == ["hello"]
    broker.admin.call("close", topic="news")
    subscriber.rest()
    assert subscriber.connection.wait_closed() == b""


@pytest.mark.config(open_publish=True)
def test_malformed_requests_get_400_and_a_close_and_disturb_nobody(broker):
    bystander = broker.subscribe("news")
    for name, request in MALFORMED.items():
        connection = broker.connect()
        connection.send(request + HEALTH)
        response = connection.response().read_all()
        assert (name, response.status) == (name, 400)
        assert_refused(response, 400)
        assert connection.wait_closed() == b"", name
    broker.publish("news", "only this")
    assert bystander.data(1) == ["only this"]


def test_the_body_of_a_refused_request_is_never_taken_for_a_request(broker):
    connection = broker.connect()
    smuggled = b"GET /smuggled HTTP/1.1\r\nHost: a\r\n\r\n"
    assert connection.request("POST", events_path("news"), body=smuggled).status in (401, 403)
    connection.socket.shutdown(socket.SHUT_WR)
    assert connection.wait_closed() == b""


def test_connections_dropped_at_any_point_of_a_request_leave_nothing_behind(broker):
    request = b"GET /events?topic=news HTTP/1.1\r\nHost: a\r\n\r\n"
    baseline = broker.descriptors()
    for length in range(len(request) + 1):
        for leave in ("close", "reset"):
            connection = broker.connect()
            connection.send(request[:length])
            getattr(connection, leave)()
    assert broker.request("GET", "/healthz").status == 200
    wait_until(lambda: broker.descriptors() == baseline)
    broker.wait_live(0)
