"""The listener admin.http: who may ask it, and what it gives away."""

import json
import urllib.parse

import pytest

from support import REPO, Endpoint, reserve_port, wait_until
from support.features.tokens import key_setting, mint

COMMANDS = ("stats", "health", "streams", "stuck", "leaked", "ended", "topics", "publishers",
            "refused")
pytestmark = pytest.mark.config({"workers": 1, "auth.keys": [key_setting()]}, admin_http=True)


def query(command, **fields):
    return f"/{command}.json?{urllib.parse.quote(json.dumps(fields))}"


def status_of(endpoint, path, host):
    connection = endpoint.connect(host=host)
    return connection.request("GET", path).status


def test_the_host_header_must_be_the_listeners_address_or_localhost(broker):
    page = broker.endpoints["admin"]
    for path in ("/", "/metrics", *map(query, COMMANDS)):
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
    for path in ("/", *map(query, COMMANDS)):
        assert status_of(page, path, "node1.example") == 403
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


def test_every_file_of_the_page_is_served_as_it_is_in_the_source(broker):
    connection = broker.endpoints["admin"].connect()
    files = [file for file in (REPO / "admin/web/status").iterdir()
             if file.suffix in (".js", ".css", ".svg")]
    assert len(files) > 10
    for file in files:
        assert connection.request("GET", f"/{file.name}").body == file.read_bytes(), file.name


def test_no_reply_holds_event_data_or_a_token(broker):
    token, forged = mint(["news"], sub="ada"), mint(["news"], sub="eve", key="x" * 32)
    subscriber = broker.subscribe("news", token=token)
    assert broker.subscribe("news", token=forged).status == 401
    broker.publish("news", "confidential", key="secret-key")
    subscriber.data(1)
    wait_until(lambda: broker.admin.call("refused")["requests"])

    connection = broker.endpoints["admin"].connect()
    replies = b"".join(connection.request("GET", query(name)).body for name in COMMANDS).decode()
    assert replies.count('{"ok":true') == len(COMMANDS) and '"ada"' in replies
    for secret in ("confidential", "secret-key", token.split(".")[2], forged.split(".")[2]):
        assert secret not in replies
    assert connection.request("GET", query("history", topic="news")).status == 404
    for fields in ({"cmd": "history", "topic": "news"}, {"cmd": "close", "topic": "news"}):
        assert connection.request("GET", query("streams", **fields)).status == 400


def test_a_bad_query_gets_the_commands_error(broker):
    connection = broker.endpoints["admin"].connect()
    for path, message in [(query("streams", sort="size"), "must be one of"),
                          (query("streams", limit=1001), "at most 1000"),
                          (query("stats", colour="red"), "colour"), ("/topics.json?%7B%00", "JSON")]:
        response = connection.request("GET", path)
        assert response.status == 400 and message in json.loads(response.body)["error"]["message"]


def test_another_origin_may_link_to_the_page_but_not_run_its_commands(broker):
    connection = broker.endpoints["admin"].connect()
    for site, status in {"same-origin": 200, "none": 200, "same-site": 403, "cross-site": 403}.items():
        headers = {"Sec-Fetch-Site": site}
        assert connection.request("GET", "/streams.json", headers).status == status
        assert connection.request("GET", "/", headers).status == 200
