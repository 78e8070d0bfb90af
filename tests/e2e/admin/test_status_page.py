"""The status page: over plain HTTP, and in Chromium."""

import pytest

from support import Endpoint, block_streams, reserve_port, wait_until
from support.tokens import key_setting, mint

TOPIC = '<img src=x onerror="document.title=1">'
SUBJECT = "</td><script>alert(1)</script>"
pytestmark = pytest.mark.config(
    {"workers": 1, "liveness.stuck_after": "400ms", "liveness.audit_interval": "50ms",
     "auth.keys": [key_setting()], "auth.public": ["*"]}, admin_http=True)


def status_of(endpoint, path, host):
    connection = endpoint.connect(host=host)
    return connection.request("GET", path).status


def test_the_host_header_must_be_the_listeners_address_or_localhost(broker):
    page = broker.endpoints["admin"]
    for path in ("/", "/metrics", "/stuck.json"):
        for host in (page.text, "localhost:1234", "LOCALHOST", "[::1]:80"):
            assert status_of(page, path, host) == 200, host
        for host in ("evil.example", f"localhost.evil.example:{page.port}", "192.0.2.1",
                     "127.0.0.1.evil.example", "["):
            assert status_of(page, path, host) == 403, host
    assert "beyond loopback" not in broker.log


def test_a_public_listener_warns_and_serves_only_metrics_by_host_name(start_broker, namespace):
    port = reserve_port()
    broker = start_broker({"admin.http": f"0.0.0.0:{port}"}, namespace=namespace)
    broker.wait_log("admin.http .* beyond loopback")
    page = Endpoint(("127.0.0.1", port), namespace)
    assert status_of(page, "/metrics", "node1.example") == 200
    assert status_of(page, "/stuck.json", "node1.example") == 403
    assert status_of(page, "/", "192.0.2.1") == 200
    page.close_clients()


def test_the_page_is_read_only_and_forbids_outside_resources(broker):
    connection = broker.endpoints["admin"].connect()
    policy = connection.request("GET", "/?x=1").headers["content-security-policy"]
    assert policy.startswith("default-src 'none'") and "unsafe" not in policy
    for method in ("POST", "PUT", "DELETE"):
        assert connection.request(method, "/stats.json", body=b"{}").status == 405
    assert connection.request("GET", "/../etc/passwd").status == 404

    client = broker.endpoints["admin"].socket()
    client.sendall(b"HEAD /metrics HTTP/1.0\r\n\r\n")
    head, _, body = client.makefile("rb").read().partition(b"\r\n\r\n")
    assert b" 200 " in head and body == b""


def test_idle_and_departing_clients_hold_a_bounded_number_of_descriptors(broker):
    page, descriptors = broker.endpoints["admin"], broker.descriptors()
    for number in range(300):
        client = page.socket()
        if number % 3 == 0:
            client.sendall(b"GET /stats.json HTTP/1.1\r\n\r\n")
            client.close()
    assert page.request("GET", "/metrics").status == 200
    wait_until(lambda: broker.descriptors() <= descriptors + 64)
    page.close_clients()
    wait_until(lambda: broker.descriptors() == descriptors)


def shows(browser, selector, *texts):
    def content():
        return browser.run("return document.querySelector(arguments[0]).textContent", selector)
    wait_until(lambda: all(text in content() for text in texts), f"{texts} in {selector}")


@pytest.mark.plain_only
def test_the_page_shows_stuck_and_leaked_streams_as_text_and_follows_the_broker(broker, browser):
    broker.expect_leaks = True
    stuck = broker.subscribe(TOPIC, token=mint(sub=SUBJECT))
    stream_id = stuck.stream_id
    block_streams(broker, TOPIC)
    broker.wait_listed("stuck", stream_id)
    origin = f"http://{broker.endpoints['admin'].text}"
    browser.driver.get(origin)

    shows(browser, "#stuck-streams tbody", TOPIC, SUBJECT, "not_reading", "takes no bytes",
          "blocked", f"ssectl close {stream_id}")
    shows(browser, "#health", "Healthy")
    shows(browser, "[data-state=blocked] .count", "1")
    assert browser.run("return document.querySelectorAll('main img, main script').length") == 0
    assert browser.run("return performance.getEntriesByType('resource')"
                       ".every((entry) => entry.name.startsWith(arguments[0]))", origin)

    backgrounds = set()
    for scheme in ("dark", "light"):
        browser.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {
            "features": [{"name": "prefers-color-scheme", "value": scheme}]})
        backgrounds.add(browser.run("return getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2

    with broker.paused(broker.worker_pids()[0]):
        stuck.reset()
        shows(browser, "#leaked-streams tbody", TOPIC, "socket_gone", stream_id)
        shows(browser, "#problems", "stalled")
    shows(browser, "#reasons h2", "1 since the start")
    assert browser.run("return document.querySelectorAll('polyline').length") == 6
    broker.stop()
    shows(browser, "#health", "Unreachable")
