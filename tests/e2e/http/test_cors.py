"""Cross-origin requests: who may read responses, and who may publish."""

import pytest

from support import events_path
from support.features.delivery import http1_and_http2
from support.features.tokens import bearer, key_setting, mint

APP, STRANGER = "https://app.test", "https://app.test.stranger.test"


def cors_of(response):
    return (response.headers.get("access-control-allow-origin"),
            response.headers.get("access-control-allow-credentials"))


def preflight(broker, origin, protocol="http/1.1"):
    return broker.request("OPTIONS", "/events", protocol=protocol, headers={
        "Origin": origin, "Access-Control-Request-Method": "GET",
        "Access-Control-Request-Headers": "authorization,cache-control,last-event-id,traceparent"})


@http1_and_http2
@pytest.mark.config({"cors.origins": [APP], "auth.keys": [key_setting()],
                     "limits.event_bytes": "1KiB"})
def test_a_listed_origin_may_read_every_answer_with_credentials(broker, protocol):
    broker.publish("over", "x", final=True)
    allowed = {"Origin": APP, **bearer(mint(["a", "over"], ["a", "over"]))}
    for method, topic, headers, body, status in [
            ("GET", "a", allowed, None, 200), ("GET", "over", allowed, None, 204),
            ("GET", "", allowed, None, 400), ("GET", "a", {"Origin": APP}, None, 401),
            ("GET", "b", allowed, None, 403), ("POST", "a", allowed, "x", 200),
            ("POST", "over", allowed, "x", 409), ("POST", "a", allowed, "x" * 1025, 413)]:
        response = broker.connect(protocol).open(method, events_path(topic), headers, body)
        assert (response.status, cors_of(response)) == (status, (APP, "true"))
        assert response.headers["vary"] == "Origin"

    response = preflight(broker, APP, protocol)
    assert (response.status, cors_of(response)) == (204, (APP, "true"))
    assert {"authorization", "cache-control", "last-event-id", "traceparent"} == set(
        response.headers["access-control-allow-headers"].split(","))
    assert {"GET", "POST"} <= set(response.headers["access-control-allow-methods"].split(", "))


@pytest.mark.config({"cors.origins": [APP]})
def test_unlisted_origins_get_no_access_or_a_wildcard_without_credentials(broker):
    for origin in (STRANGER, "http://app.test", "https://app.test:8443", "null"):
        assert cors_of(broker.subscribe("a", headers={"Origin": origin})) == (None, None)
        assert cors_of(preflight(broker, origin)) == (None, None)
    broker.reload({"cors.origins": ["*", APP]})
    assert cors_of(broker.subscribe("a", headers={"Origin": STRANGER})) == ("*", None)
    assert cors_of(preflight(broker, STRANGER)) == ("*", None)
    assert cors_of(broker.subscribe("a", headers={"Origin": APP})) == (APP, "true")


@pytest.mark.config({"cors.origins": ["*", APP], "auth.keys": [key_setting()]}, open_publish=True)
def test_only_an_origin_listed_by_name_may_publish(broker):
    subscriber = broker.subscribe("a", token=mint(["a"]))
    for origin, status in [(STRANGER, 403), ("null", 403), ("*", 403), ("", 403),
                           (broker.url(), 403), (APP, 200)]:
        headers = {"Origin": origin, **bearer(mint(publish=["a"]))}
        assert broker.request("POST", events_path("a"), headers, origin).status == status
    assert subscriber.data(1) == [APP]


@http1_and_http2
@pytest.mark.config({"cors.origins": [APP]})
def test_a_listed_origin_may_read_refusals_that_come_before_routing(broker, protocol):
    for origin, expected in [(APP, (APP, "true")), (STRANGER, (None, None)), (None, (None, None))]:
        for path, headers, status in [
                ("/events", {"Origin": origin, "Cookie": "a=" + "x" * 17_000}, 431),
                ("/events", {"Cookie": "a=" + "x" * 17_000, "Origin": origin}, 431),
                ("/events", {**{f"p{n}": "x" * 30_000 for n in range(5)}, "Origin": origin}, 431),
                ("/events?topic=" + "x" * 17_000, {"Origin": origin}, 414)]:
            response = broker.request("GET", path, headers, protocol=protocol)
            assert (response.status, cors_of(response)) == (status, expected)
            assert "limits.header_bytes" in response.json()["error"]["message"]


@pytest.mark.parametrize("pieces, request_timeout, status, origin", [
    (["A: " + "x" * 300, "Origin: no\r", "\nOri", f"gin: {APP}\r", "\n"], "5m", 431, APP),
    (["A: " + "x" * 300], "1s", 431, None),
    ([f"Origin: {APP}\r\nAuthorization: a\r\nAuthorization: b\r\n\r\n"], "5m", 400, APP),
    ([f"Origin: {APP}\r\n"], "1s", 408, APP),
], ids=["in pieces", "never finished", "malformed", "slow"])
def test_the_origin_is_found_in_an_http1_head_that_is_refused(start_broker, pieces, request_timeout,
                                                              status, origin):
    broker = start_broker({"cors.origins": [APP], "limits.header_bytes": "256B",
                           "limits.request_timeout": request_timeout})
    connection = broker.connect()
    for piece in ["GET /events HTTP/1.1\r\nHost: a\r\n", *pieces]:
        connection.send(piece)
        broker.stats()  # Lets the worker see this piece alone.
    response = connection.response()
    assert (response.status, cors_of(response)[0]) == (status, origin)


@pytest.mark.config({"cors.origins": [APP], "limits.request_timeout": "5m"})
def test_the_search_for_an_origin_is_bounded(broker):
    connection = broker.connect()
    connection.send("GET /events HTTP/1.1\r\nA: " + "x" * 300_000)
    assert connection.response().status == 431


@http1_and_http2
@pytest.mark.config({"cors.origins": ["*", APP]})
def test_only_an_origin_listed_by_name_may_reach_a_private_network(broker, protocol):
    for origin, asks, answer in [(APP, "true", "true"), (APP, None, None), (STRANGER, "true", None)]:
        response = broker.request("OPTIONS", "/events", protocol=protocol, headers={
            "Origin": origin, "Access-Control-Request-Method": "GET",
            "Access-Control-Request-Private-Network": asks})
        assert response.headers.get("access-control-allow-private-network") == answer


@pytest.mark.config({"cors.origins": ["HTTPS://*.Example.com:443", "https://admin.example.com"]},
                    open_publish=True)
def test_a_wildcard_origin_may_subscribe_with_cookies_but_not_publish(broker):
    def allowed(origin):
        response = broker.request("GET", "/healthz", {"Origin": origin})
        assert response.headers["vary"] == "Origin"
        return cors_of(response)

    for origin in ("https://a.example.com", "https://pr-7.eu.example.com"):
        assert allowed(origin) == (origin, "true")
        assert broker.subscribe("a", headers={"Origin": origin}).status == 200
        assert broker.request("POST", "/events?topic=a", {"Origin": origin}, "x").status == 403
        assert broker.request("POST", "/api/publish", {"Origin": origin},
                              '{"topic":"a","data":"x"}').status == 403
    for origin in ("https://example.com", "https://.example.com", "https://badexample.com",
                   "http://a.example.com", "https://a.example.com:8443", "https://*.example.com",
                   "https://a.example.com.test", "https://a.test/.example.com", "null"):
        assert allowed(origin) == (None, None), origin
    assert broker.request("POST", "/events?topic=a", {"Origin": "https://admin.example.com"},
                          "x").status == 200
