"""The command `refused`."""

import json
import socket
import ssl
import time

import pytest

from support import wait_until
from support.clients.api import Api, grant, verdict
from support.features.tokens import bearer, key_setting, mint, signing_key
from support.features.traffic import request_missing_paths
from support.features.upgrades import upgrade

AUTH = {"auth.keys": [key_setting()], "auth.public": ["news"]}
pytestmark = pytest.mark.config(AUTH)


def refused(broker, **filters):
    return broker.admin.listing("refused", **filters)


def newest(broker, *names):
    row = broker.admin.call("refused", limit=1)["requests"][0]
    return tuple(row[name] for name in names)


def test_a_long_path_is_cut(broker):
    for length in (94, 95, 96, 300):
        path = "/".ljust(length, "a")
        assert broker.request("GET", path).status == 404
        assert newest(broker, "path") == (path[:95],)


@pytest.mark.parametrize("protocol", ["http/1.1", "h2"])
def test_a_refusal_names_who_asked_for_what_and_why(broker, protocol):
    fields = "status", "code", "subject", "claimed_subject", "topics"
    began_ms = time.time() * 1000
    for token, expected, words in [
        (None, (401, "unauthorized", None, None), "a token is needed"),
        (mint(["b"], sub="ann"), (403, "forbidden", "ann", None), "does not grant"),
        (mint(["a"], sub="ann", exp=1), (401, "unauthorized", "ann", None), "has expired"),
        (mint(["a"], sub="ann", key=signing_key("HS256", "old")),
         (401, "unauthorized", None, "ann"), "signature"),
    ]:
        broker.subscribe("news", "a", protocol=protocol, headers=bearer(token) if token else {})
        assert newest(broker, *fields) == (*expected, ["news", "a"])
        assert words in newest(broker, "message")[0]
    row = refused(broker)[0]
    assert (row["method"], row["path"]) == ("GET", "/events") and row["peer"].startswith("127.0.0.1:")
    assert began_ms <= row["time_ms"] <= time.time() * 1000
    assert [len(refused(broker, **filters)) for filters in (
        {}, {"subject": "ann"}, {"code": "forbidden"}, {"topic": "a"}, {"topic": "b"})] == [4, 3, 1, 4, 0]

    broker.request("GET", "/events", {"X-Long": "x" * 20_000}, protocol=protocol)
    assert newest(broker, "status", "code", "path") == (431, "too_large", None)


def test_each_failed_line_of_a_batch_is_listed(broker):
    Api(broker, grant(publish=["a"], sub="ann")).batch(
        {"cmd": "finish", "topic": "a"}, {"cmd": "publish", "topic": "a", "data": "late"},
        {"cmd": "stats"}, {"cmd": "touch", "topic": ["a", "b"]}, b"{\n")
    rows = refused(broker, subject="ann")
    assert sorted((row["status"], row["code"], row["topics"]) for row in rows) == [
        (400, "bad_request", []), (403, "forbidden", []), (403, "forbidden", ["a", "b"]),
        (409, "topic_finished", ["a"])]
    assert {(row["method"], row["path"], row["peer"], row["subject"]) for row in rows} == {
        ("POST", "/api/batch", "127.0.0.1", "ann")}
    assert verdict(Api(broker, grant(publish=["a"])).post("publish", topic="a", data="x"))[0] == 409
    assert len(refused(broker)) == 5


def test_failed_commands_on_the_sockets_are_listed_without_tokens(make_broker):
    broker, token = make_broker(), mint()
    path = broker.folder / "publish.sock"
    broker.configure({"admin.publish_socket": str(path)})
    fields = "status", "code", "peer", "method", "path", "topics"
    broker.start().admin.call("finish", topic=f"a?token={token}"[:200])
    broker.connect_admin(path).request("publish", topic=["\\b", f"a?token={token}"[:200]], data="x")
    assert newest(broker, *fields) == (
        409, "topic_finished", "unix", None, "admin.publish_socket", ["\\b", "a?token=***"])
    broker.admin.request(token)
    assert newest(broker, *fields) == (400, "unknown_command", "unix", None, "admin.socket", [])
    assert token[:20] not in str(refused(broker))


def test_the_last_thousand_refusals_on_a_socket_survive_an_upgrade(broker):
    for start in range(0, 1100, 100):
        broker.admin.send(*({"cmd": "publish", "topic": f"t/{number}"}
                            for number in range(start, start + 100)))
        assert not any(broker.admin.receive()["ok"] for _ in range(100))
    upgrade(broker)
    assert [row["topics"] for row in refused(broker)] == [[f"t/{n}"] for n in range(1099, 99, -1)]


def test_refused_takes_the_filters_of_the_other_listings(broker):
    live = broker.subscribe("news").stream_id
    with broker.endpoint().socket(source="127.0.0.9") as client:
        client.sendall(b"GET /Missing HTTP/1.1\r\nHost: a\r\n\r\n")
        assert client.recv(100)
    broker.subscribe("news", "orders/7", token=mint(sub="annette"))
    for search, statuses in {"127.0.0.9": [404], "/missing": [404], "ANNE": [403],
                             "forbid": [403], "news": [403], "not grant": [403], "": [403, 404],
                             "zebra": []}.items():
        assert [row["status"] for row in refused(broker, search=search)] == statuses, search
    assert refused(broker, search="403")[0]["status"] == 403
    assert refused(broker, search="127.0.0.9", subject="annette") == []
    assert refused(broker, id=live) == refused(broker, state="streaming") == []


def test_a_line_feed_does_not_make_two_topics_of_one(broker):
    broker.subscribe("a\nb")
    assert newest(broker, "status", "topics") == (400, ["a\ufffdb"])


def test_a_refusal_by_the_master_still_names_the_subject_and_the_topics(broker):
    broker.admin.call("finish", topic="done")
    token = grant(publish=["done"], sub="backend")
    fields = "status", "code", "subject", "topics", "path"
    broker.request("POST", "/events?topic=done", bearer(token), b"x")
    assert newest(broker, *fields) == (409, "topic_finished", "backend", ["done"], "/events")
    Api(broker, token).post("publish", topic=["done", "other"], data="x")
    assert newest(broker, *fields) == (403, "forbidden", "backend", ["done", "other"], "/api/publish")
    assert '"other"' in newest(broker, "message")[0]
    assert broker.request("POST", "/events?topic=a", bearer(mint(publish=["a"])), b"x").status == 200
    assert len(refused(broker)) == 2


@pytest.mark.config({**AUTH, "limits.streams_per_subject": 1})
def test_shed_subscribers_and_failed_handshakes_are_refusals(broker):
    token = mint(["a"], sub="ann")
    assert broker.subscribe("a", token=token).stream_id
    broker.subscribe("a", token=token).until("broker.bye")
    wait_until(lambda: refused(broker))  # It is recorded just after broker.bye is written.
    assert newest(broker, "status", "code", "subject", "topics", "message") == (
        200, "overloaded", "ann", ["a"], "the subject has reached limits.streams_per_subject")

    address = broker.endpoints["tls"].address
    socket.create_connection(address).close()  # A TCP health check is no failed handshake.
    with pytest.raises(ssl.SSLCertVerificationError), socket.create_connection(address) as client:
        ssl.create_default_context().wrap_socket(client, server_hostname="localhost")
    [row] = wait_until(lambda: refused(broker, code="tls_handshake"))
    assert row["status"] == 0 and "does not trust the certificate" in row["message"]
    with socket.create_connection(address) as client:
        client.sendall(b"GET / HTTP/1.1\r\n\r\n")
        wait_until(lambda: "plain HTTP to a TLS port" in newest(broker, "message")[0])


@pytest.mark.config({**AUTH, "log.access": True})
def test_no_record_holds_a_token_even_from_a_wrongly_built_url(broker):
    token = mint(["a"], sub="ann")
    paths = [f"/events?topic=b&token={token}", f"/events?topic=b?token={token}",
             f"/events?topic=b%26token%3D{token}", f"/events&token={token}", f"/api/{token}",
             f"/events?topic={token}", "/events?topic=b?token=opaque-secret"]
    for path in paths:
        assert broker.request("GET", path).status >= 400
    assert broker.subscribe("news", last_event_id=token).stream_id
    records = json.dumps([refused(broker), broker.streams()]) + broker.log
    assert len(refused(broker)) == broker.log.count("request refused") == len(paths)
    assert not any(part[:20] in records for part in [*token.split("."), "opaque-secret"])


@pytest.mark.config({"auth.keys": [key_setting()], "auth.public": ["*"]}, open_publish=True)
def test_a_token_in_a_topic_is_refused_even_where_none_is_needed(broker):
    token = mint(["a"], sub="ann")
    assert broker.subscribe(f"a?token={token}").status == 400
    assert broker.request("POST", f"/events?topic=a?token={token}", body=b"x").status == 400
    assert "topic number 1 holds a token" in newest(broker, "message")[0]
    assert broker.streams() == broker.admin.listing("topics") == []
    assert broker.subscribe("https://example.com/items?page_token=7").status == 200


def test_the_last_thousand_outlast_a_flood_a_dead_worker_and_an_upgrade(broker):
    request_missing_paths(broker, 2500)
    for number in range(2500, 2510):
        broker.request("GET", f"/missing/{number}")
    expected = [f"/missing/{number}" for number in range(2509, 1509, -1)]

    def paths():
        return [row["path"] for row in refused(broker, limit=300)]

    assert paths() == expected
    for pid in broker.worker_pids():
        broker.kill_worker(pid)
    wait_until(lambda: sum(worker["restarts"] for worker in broker.stats()["workers"]) == 2)
    assert paths() == expected
    broker.admin.call("upgrade")
    broker.request("GET", "/last")
    assert paths() == ["/last", *expected[:-1]]


def test_only_an_admin_of_every_topic_may_ask_over_http(broker):
    event = broker.publish("a/1", "x")
    for name, fields in {"refused": {"topic": "a/1"}, "event": {"id": event}, "publishers": {},
                         "why": {"subject": "ann", "event": event}}.items():
        assert verdict(Api(broker, grant(admin=["a/*"])).get(name, **fields)) == (403, "forbidden")
        assert verdict(Api(broker, grant(admin=["*"])).get(name, **fields)) == (200, "ok")


def test_ssectl_shows_refusals_as_text(broker):
    broker.subscribe("a", token=mint(sub="\x1b[31mann", key=signing_key("HS256", "old")))
    output = broker.ssectl("refused", "--code", "unauthorized").stdout
    assert "401" in output and "\\x1b[31mann" in output and "\x1b" not in output
    assert "must be an error code" in broker.ssectl("refused", "--code", "401").stderr


@pytest.mark.config({**AUTH, "durable_streams": {}})
def test_another_protocol_s_refusals_and_publishers_are_recorded_too(broker):
    headers = {**bearer(mint(["*"], ["*"], sub="ann")), "Content-Type": "text/plain"}
    assert broker.request("GET", "/v1/stream/log", headers).status == 404
    assert newest(broker, "status", "subject", "path") == (404, "ann", "/v1/stream/log")
    assert broker.request("PUT", "/v1/stream/log", headers, b"x").status == 201
    assert broker.request("POST", "/v1/stream/log", {**headers, "Content-Type": "a/b"}, b"x").status == 409
    assert newest(broker, "status", "subject", "topics") == (409, "ann", ["log"])
    [publisher] = broker.admin.call("publishers")["publishers"]
    assert (publisher["subject"], publisher["peer"]) == ("ann", "127.0.0.1")
