"""auth.authorize_url: session cookies, and what a slow or broken application can and cannot do."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import events_path, reserve_port, wait_until
from support.clients.api import Api, code_of, replies, verdict
from support.features.health import wait_degraded
from support.features.tokens import bearer, key_setting, mint, subscribe_status
from support.servers.web_server import WebServer

INBOX = "user/ann/inbox"
ANN = {"Cookie": "theme=dark; session=ann"}
GRANT = {"sub": "ann", "subscribe": ["user/ann/*"], "expires_in": 600}


def check_session(call):
    credentials = f"{call.headers['Cookie']} {call.headers['Authorization']}"
    if "banned" in credentials:
        return 403, {}
    return (200, GRANT) if "ann" in credentials else (401, {})


@pytest.fixture
def application():
    with WebServer(check_session) as server:
        yield server


@pytest.fixture
def start(start_broker, application):
    return lambda settings=None: start_broker({
        "auth": {"authorize_url": application.url + "/auth", "public": ["news"],
                 "authorize_reuse": "1m", "keys": [key_setting()]}, **(settings or {})})


def assert_told_to_retry(subscriber):
    assert subscriber.status == 200
    assert [event.json() for event in subscriber.rest()] == [{"reason": "overloaded"}]


def test_the_application_decides_for_clients_without_a_jwt(start, application):
    broker = start({"trusted_proxies": ["127.0.0.1"]})
    for protocol, address in [("http/1.1", "192.0.2.1"), ("h2c", "2001:db8::1")]:
        subscriber = broker.subscribe(INBOX, "news", protocol=protocol,
                                      headers={**ANN, "X-Forwarded-For": address})
        broker.publish(INBOX, "hello")
        assert subscriber.data(1) == ["hello"]
        assert application.calls[-1].body == {"topics": [INBOX, "news"], "address": address}
        assert application.calls[-1].headers["Cookie"] == ANN["Cookie"]
    assert {row["subject"] for row in broker.streams()} == {"ann"}
    for headers, topic, status in [(bearer("opaque.for.ann"), INBOX, 200), ({}, INBOX, 401),
                                   ({"Cookie": "session=banned"}, INBOX, 403),
                                   (ANN, "user/bob/inbox", 403)]:
        assert subscribe_status(broker, None, topic, headers=headers) == status

    application.calls.clear()
    assert subscribe_status(broker, None, "news", headers=ANN) == 200
    assert subscribe_status(broker, mint([INBOX]), INBOX, headers=ANN) == 200
    assert subscribe_status(broker, None, INBOX, headers={**ANN, **bearer(mint(exp=1))}) == 401
    assert broker.request("POST", events_path(INBOX), ANN, "x").status == 401
    assert verdict(Api(broker, headers=ANN).post("delete", topic=INBOX)) == (401, "unauthorized")
    assert verdict(Api(broker, headers=ANN).get("history", topic="news")) == (200, "ok")
    assert not application.calls


def test_a_session_can_read_over_the_http_api(start, application):
    broker = start({"auth.public": []})
    broker.publish(INBOX, "hello")
    for protocol in ("http/1.1", "h2c"):
        api = Api(broker, protocol=protocol, headers=ANN)
        for reply in (api.get("history", topic=INBOX), api.post("history", topic=[INBOX])):
            assert [event["data"] for event in reply.json()["events"]] == ["hello"]
        assert api.post("topic", topic=INBOX).json()["events"] == 1
        assert verdict(api.get("history", topic="user/bob/inbox")) == (403, "forbidden")
    assert application.calls[0].body["topics"] == [INBOX]
    assert verdict(Api(broker).get("history", topic=INBOX)) == (401, "unauthorized")
    application.answer = lambda call: (500, {})
    assert verdict(api.get("history", topic="user/ann/other")) == (503, "unavailable")


def history_of(*topics):
    return {"cmd": "history", "topic": topics}


@pytest.mark.parametrize("protocol", ["http/1.1", "h2c"])
def test_a_batch_asks_once_about_the_topics_of_its_private_reads(start, application, protocol):
    broker = start()
    broker.publish(INBOX, "hello")
    api = Api(broker, protocol=protocol, headers=ANN)
    answers = replies(api.batch(
        history_of(INBOX), {"cmd": "topic", "topic": INBOX}, history_of("news"), b"{\n",
        history_of("user/bob/inbox"), {"cmd": "publish", "topic": "user/ann/out", "data": "x"}))
    assert [code_of(answer) for answer in answers] == [
        "ok", "ok", "ok", "bad_request", "forbidden", "unauthorized"]
    assert [event["data"] for event in answers[0]["events"]] == ["hello"]
    assert code_of(*replies(api.batch(history_of("news")))) == "ok"
    assert [call.body["topics"] for call in application.calls] == [[INBOX, "user/bob/inbox"]]

    def batch_with(headers):
        return Api(broker, protocol=protocol, headers=headers).batch(history_of(INBOX))

    assert code_of(*replies(batch_with(bearer("opaque.for.ann")))) == "ok"
    assert verdict(batch_with({})) == (401, "unauthorized")
    assert verdict(batch_with({"Cookie": "session=banned"})) == (403, "forbidden")
    application.answer = lambda call: (500, {})
    assert verdict(batch_with(ANN)) == (503, "unavailable")


def test_a_session_changes_nothing_for_the_other_commands_of_a_batch(start_broker, application):
    settings = {"auth.authorize_url": application.url + "/auth"}
    publish = {"cmd": "publish", "topic": INBOX, "data": "x" * 40_000}
    assert verdict(Api(start_broker(settings), headers=ANN).batch(publish)) == (401, "unauthorized")
    broker = start_broker(settings, open_publish=True)
    api = Api(broker, headers=ANN)
    assert [code_of(answer) for answer in replies(api.batch(publish, publish, history_of(INBOX)))] == [
        "ok", "ok", "unauthorized"]
    assert not application.calls
    published, history = replies(api.batch(publish, history_of(INBOX)))
    assert len(history["events"]) == 3
    assert "ann" not in str(broker.admin.call("event", id=published["id"])["publisher"])


def test_a_storm_of_one_session_makes_one_call_until_it_is_revoked(start, application):
    broker = start()
    with ThreadPoolExecutor(30) as pool:
        with application.held():
            storm = [pool.submit(broker.subscribe, INBOX, headers=ANN) for _ in range(30)]
            wait_until(lambda: application.calls)
        subscribers = [request.result() for request in storm]
    subscribers.append(broker.subscribe(INBOX, headers=ANN))
    broker.wait_live(31)
    assert len(application.calls) == 1

    application.answer = lambda call: (401, {})
    broker.admin.call("revoke", subject="ann")
    assert subscribers[-1].until("broker.bye").json() == {"reason": "revoked"}
    assert subscribe_status(broker, None, INBOX, headers=ANN) == 401

    application.answer = check_session
    assert broker.subscribe(INBOX, headers={"Cookie": "session=ann2"}).stream_id


def test_an_answer_from_before_a_revocation_lets_nobody_in(start, application):
    broker = start()
    with ThreadPoolExecutor(1) as pool:
        with application.held():
            request = pool.submit(broker.subscribe, INBOX, headers=ANN)
            wait_until(lambda: application.calls)
            broker.admin.call("revoke", subject="ann")
        assert_told_to_retry(request.result())
    assert broker.subscribe(INBOX, headers=ANN).stream_id


def test_a_stream_ends_when_its_answer_expires_and_the_next_one_asks_again(start, application):
    application.answer = lambda call: (200, {**GRANT, "expires_in": 1.5})
    broker = start()
    subscriber = broker.subscribe(INBOX, headers=ANN)
    assert subscriber.until("broker.bye").json() == {"reason": "token_expired"}
    application.answer = check_session
    assert broker.subscribe(INBOX, headers=ANN).stream_id and len(application.calls) == 2


def test_any_other_result_lets_nobody_in_and_is_reported(start, application):
    broker = start()
    broker.publish(INBOX, "private")
    results = [(500, GRANT), (204, b""), (200, b"<html>"), (200, {**GRANT, "subscribe": "*"}),
               (200, {**GRANT, "expires_in": None}), (200, {**GRANT, "sub": ["ann"]}),
               (200, json.dumps(GRANT).encode() + b" " * 70_000),
               (307, GRANT, ("Location", "/elsewhere"))]
    for result in results:
        application.answer = lambda call, result=result: result
        assert_told_to_retry(broker.subscribe(INBOX, headers=ANN, replay="all"))
    assert [call.path for call in application.calls] == ["/auth"] * len(results)
    assert "redirects are not followed" in str(wait_degraded(broker, "authorize_failing"))

    broker.reload({"auth.authorize_url": f"http://127.0.0.1:{reserve_port('127.0.0.1')}/"})
    assert_told_to_retry(broker.subscribe(INBOX, headers=ANN, missing=204))
    broker.reload({"auth.authorize_url": application.url, "outgoing.timeout": "100ms"})
    with application.held():
        assert_told_to_retry(broker.subscribe(INBOX, headers=ANN))
    assert "session=ann" not in broker.log


def send_request(broker, cookie):
    client = broker.endpoint().socket()
    client.sendall(f"GET {events_path(INBOX)} HTTP/1.1\r\nHost: a\r\nCookie: {cookie}\r\n\r\n".encode())
    return client


def test_a_slow_application_gets_few_calls_and_delays_no_other_client(start, application):
    broker = start({"outgoing.timeout": "1m"})
    with application.held():
        clients = [send_request(broker, f"session=ann{number}") for number in range(80)]
        wait_until(lambda: len(application.calls) == 32)
        subscriber = broker.subscribe(INBOX, token=mint([INBOX]))
        broker.publish(INBOX, "hello")
        assert subscriber.data(1) == ["hello"]
        assert len(application.calls) == 32
        for client in clients[40:]:
            client.close()
    broker.wait_live(41)
    for client in clients[:40]:
        client.close()


def test_clients_beyond_the_bound_on_waiting_are_told_to_retry_at_once(start, application):
    broker = start({"workers": 1, "outgoing.timeout": "1m", "limits.header_bytes": "64KiB"})
    with application.held():
        clients = [send_request(broker, f"session={number}" + "x" * 60_000) for number in range(150)]
        wait_until(lambda: broker.stats()["streams"]["completed"] >= 75)
        assert len(application.calls) <= 32
    for client in clients:
        client.close()
