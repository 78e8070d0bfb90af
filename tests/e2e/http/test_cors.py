"""Cross-origin requests: who may read responses, and who may publish."""

import pytest

from support import events_path
from support.delivery import http1_and_http2
from support.tokens import bearer, key_setting, mint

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
