"""Paths, methods, origins and forwarded addresses, and the workers' confinement."""

import shutil
from pathlib import Path

import pytest

from support import events_path
from support.tokens import bearer, key_setting, mint

APP, STRANGER = "https://app.test", "https://app.test.stranger.test"
BOTH_VERSIONS = pytest.mark.parametrize("protocol", ["http/1.1", "h2c"])


def cors_of(response):
    return (response.headers.get("access-control-allow-origin"),
            response.headers.get("access-control-allow-credentials"))


def preflight(broker, origin, protocol="http/1.1"):
    return broker.request("OPTIONS", "/events", protocol=protocol, headers={
        "Origin": origin, "Access-Control-Request-Method": "GET",
        "Access-Control-Request-Headers": "authorization,cache-control,last-event-id,traceparent"})


@BOTH_VERSIONS
def test_refusals_have_a_status_a_json_body_and_the_allowed_methods(broker, protocol):
    for method, path, status, code, allow in [
            ("GET", "/", 404, "not_found", None),
            ("GET", "/events", 400, "bad_request", None),
            ("GET", "/events?topic=a&replay=some", 400, "bad_request", None),
            ("DELETE", "/events?topic=a", 405, "method_not_allowed", "GET, HEAD, POST, OPTIONS"),
            ("PUT", "/healthz", 405, "method_not_allowed", "GET, HEAD, OPTIONS")]:
        response = broker.request(method, path, protocol=protocol)
        assert (response.status, response.json()["error"]["code"]) == (status, code)
        assert response.headers["content-type"] == "application/json"
        assert response.headers.get("allow") == allow


@BOTH_VERSIONS
def test_head_gives_the_headers_of_get_and_opens_no_stream(broker, protocol):
    connection = broker.connect(protocol)
    for path, status, kind in [("/events?topic=a", 200, "text/event-stream"),
                               ("/nowhere", 404, "application/json"),
                               ("/healthz", 200, "application/json")]:
        response = connection.request("HEAD", path)
        assert (response.status, response.headers["content-type"]) == (status, kind)
        assert response.body == b""
    assert broker.stats()["streams"]["opened"] == 0


def test_a_target_may_be_a_whole_url_with_form_encoding(broker):
    response = broker.connect().open("GET", broker.url("/events?topic=caf%C3%A9+au%2Blait&x=%"))
    assert response.status == 200
    assert broker.streams()[0]["topics"] == ["café au+lait"]


@BOTH_VERSIONS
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
def test_other_origins_get_nothing_or_a_star_without_credentials(broker):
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


@pytest.mark.config(listeners=["plain", "unix"])
def test_x_forwarded_for_counts_only_from_a_trusted_proxy(broker):
    def peer(listener, protocol="http/1.1"):
        headers = {"X-Forwarded-For": "198.51.100.66, 192.0.2.7, 10.1.2.3"}
        subscriber = broker.endpoints[listener].subscribe("a", protocol=protocol, headers=headers)
        return broker.streams(id=subscriber.stream_id)[0]["peer"].split(":")[0]

    assert peer("plain") == "127.0.0.1"
    broker.reload({"trusted_proxies": ["127.0.0.0/8"]})
    assert peer("plain") == peer("plain", "h2c") == "10.1.2.3"
    assert peer("unix") != "10.1.2.3"
    broker.reload({"trusted_proxies": ["unix", "10.0.0.0/8"]})
    assert (peer("unix"), peer("plain")) == ("192.0.2.7", "127.0.0.1")


def test_every_worker_runs_under_a_filter_of_its_own_and_no_new_privileges(broker):
    def status(pid):
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
        return {name: value.strip() for name, value in (line.split(":", 1) for line in lines)}

    assert len(broker.worker_pids()) == 2
    for worker in map(status, broker.worker_pids()):
        assert (worker["NoNewPrivs"], worker["Seccomp"]) == ("1", "2")
        assert int(worker["Seccomp_filters"]) == int(status(broker.pid)["Seccomp_filters"]) + 1
        assert int(worker["CapPrm"], 16) & ~0b110 == 0  # at most the two that let root read files


@pytest.mark.plain_only
@pytest.mark.skipif(not shutil.which("valgrind"), reason="Valgrind is not installed")
def test_under_valgrind_a_worker_serves_and_warns_that_it_has_no_sandbox(start_broker):
    broker = start_broker({"workers": 1}, listeners=["plain"],
                          prefix=["valgrind", "--tool=none", "--trace-children=yes"])
    subscriber = broker.subscribe("a")
    broker.publish("a", "slowly")
    assert subscriber.data(1) == ["slowly"]
    assert "without the sandbox" in broker.log
