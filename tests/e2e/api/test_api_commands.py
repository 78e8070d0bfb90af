"""The commands over HTTP: the same replies as on the socket, on every protocol."""

import json

import pytest

from support import wait_until
from support.clients.api import Api, code_of, grant, replies, verdict
from support.features.tokens import key_setting

KEYS = {"auth.keys": [key_setting()]}
pytestmark = pytest.mark.config(KEYS)


def everything():
    return grant(["*"], ["*"], ["*"])


def publishes(count, topic="a"):
    return [{"cmd": "publish", "topic": topic, "data": str(number)} for number in range(count)]


def test_a_backend_publishes_lists_finishes_and_revokes(broker, protocol):
    api = Api(broker, everything(), protocol)
    subscriber = broker.subscribe("a", "b", token=grant(subscribe=["*"], sub="user"))
    response = api.post("publish", topic="a", data={"price": 19.99}, event="sale", ref=7)
    [event] = subscriber.take(1)
    assert response.json() == {"ok": True, "ref": 7, "id": event.last_event_id}
    assert response.headers["content-type"] == "application/json"
    assert response.headers["cache-control"] == "no-store"
    assert (event.type, event.json()) == ("sale", {"price": 19.99})

    [row] = api.get("streams", subject="user", limit=5).json()["streams"]
    assert row["id"] == subscriber.stream_id
    assert api.post("finish", topic="a").json()["id"] == subscriber.until("broker.end").last_event_id
    assert verdict(api.post("publish", topic="a", data="late")) == (409, "topic_finished")
    assert api.post("revoke", subject="user").json() == {"ok": True, "closed": 1}
    assert broker.end_reason(row["id"]) == "revoked"


@pytest.mark.parametrize("command, fields", [
    ("publish", {"topic": "a"}), ("publish", {"topic": "a/*", "data": ""}),
    ("publish", {"topic": 5, "data": ""}), ("streams", {"colour": "red"}),
    ("streams", {"limit": "many"}), ("topics", {"sort": "size"}), ("close", {}), ("nonsense", {}),
])
def test_a_bad_request_is_refused_in_the_words_of_the_socket(broker, command, fields):
    api = Api(broker, everything())
    expected = broker.admin.request(command, **fields)
    responses = [api.post(command, **fields)]
    if command in ("streams", "topics", "nonsense"):
        responses.append(api.get(command, **fields))
    for response in responses:
        assert (response.status, response.json()) == (400, expected)


def test_the_forms_of_a_request(broker):
    api = Api(broker, everything())
    assert api.request("POST", "health").json()["healthy"]
    assert api.request("HEAD", "health").status == 200
    assert Api(broker).get("health", token=everything()).json()["healthy"]
    pretty = json.dumps({"cmd": "publish", "topic": ["a", "b"], "data": "x"}, indent=2).encode()
    assert verdict(api.request("POST", "publish", pretty)) == (200, "ok")
    for method, path, body, words in [
            ("POST", "finish", pretty, "another command"), ("POST", "stats", b"[]", "bad JSON"),
            ("POST", "delete?topic=a", b"{}", "JSON body"), ("GET", "topics?prefix=%ff", None, "UTF-8"),
            ("GET", "topics?prefix=a&prefix=b", None, "twice")]:
        response = api.request(method, path, body)
        assert response.status == 400 and words in response.json()["error"]["message"]
    for path in ("publish?topic=a&data=x", "delete?topic=a", "revoke?subject=a", "batch"):
        response = api.request("GET", path)
        assert verdict(response) == (405, "method_not_allowed")
        assert response.headers["allow"] == "POST, OPTIONS"


def test_the_idempotency_key_header_is_the_key(broker):
    api = Api(broker, everything(), headers={"Idempotency-Key": "order-1"})
    first = api.post("publish", topic="a", data="x").json()["id"]
    assert api.post("publish", topic="a", data="x").json()["id"] == first
    assert broker.publish("a", "x", key="order-1") == first
    assert verdict(api.post("publish", topic="a", data="y")) == (409, "key_conflict")
    assert verdict(api.batch(*publishes(2))) == (400, "bad_request")


@pytest.mark.parametrize("protocol", ["http/1.1", "h2"])
def test_a_batch_answers_in_order_and_a_bad_line_fails_alone(broker, protocol):
    subscriber = broker.subscribe("a", token=everything())
    response = Api(broker, grant(["a/*"], publish=["a", "a/*"]), protocol).batch(
        {"cmd": "publish", "topic": "a", "data": "1", "ref": 0}, b'{"ref":1,"cmd":\n', b"\r\n",
        b"\xff\n", {"cmd": "publish", "topic": "b", "data": "x"}, {"cmd": "reload"}, {"cmd": "watch"},
        {"cmd": "batch"}, {"topic": "a"}, {"cmd": "publish", "topic": "a/1", "data": "x"},
        {"cmd": "topics", "prefix": "a/"}, b'{"cmd":"publish","topic":"a","data":"2"}')
    answers = replies(response)
    assert response.headers["content-type"] == "application/x-ndjson"
    assert list(map(code_of, answers)) == [
        "ok", "bad_request", "bad_request", "forbidden", "forbidden", "forbidden",
        "unknown_command", "bad_request", "ok", "ok", "ok"]
    assert [answer["ref"] for answer in answers[:2]] == [0, 1]
    assert [row["topic"] for row in answers[-2]["topics"]] == ["a/1"]
    assert [(event.data, event.last_event_id) for event in subscriber.take(2)] == [
        ("1", answers[0]["id"]), ("2", answers[-1]["id"])]
    assert replies(Api(broker, everything(), protocol).batch()) == []


@pytest.mark.parametrize("protocol", ["http/1.1", "h2c"])
def test_the_longest_batch_is_published_in_order_and_a_longer_one_not_at_all(broker, protocol):
    api = Api(broker, everything(), protocol)
    assert verdict(api.batch(*publishes(10_001))) == (413, "too_large")
    assert broker.stats()["events"]["published"] == 0
    subscriber = broker.subscribe("a", token=everything())
    ids = [answer["id"] for answer in replies(api.batch(*publishes(10_000)))]
    assert [(event.data, event.last_event_id) for event in subscriber.take(10_000)] == [
        (str(number), each) for number, each in enumerate(ids)]


def test_a_body_over_the_limit_is_refused(broker):
    api = Api(broker, everything())
    assert verdict(api.post("publish", topic="a", data="x" * (2**20 + 1))) == (413, "too_large")
    assert verdict(api.post("publish", topic="a", data="\1" * 2**20)) == (200, "ok")
    assert verdict(api.batch(b" " * (18 * 2**20 + 1))) == (413, "too_large")


@pytest.mark.parametrize("protocol", ["http/1.1", "h2c"])
def test_a_batch_with_long_replies_stops_and_says_which_commands_did_not_run(broker, protocol):
    broker.admin.publish_all((f"{number:01000}", "x") for number in range(1000))
    listing = {"cmd": "topics", "limit": 1000}
    answers = replies(Api(broker, everything(), protocol).batch(*[listing] * 10, *publishes(1)))
    assert list(map(code_of, answers)) == ["ok"] * 8 + ["unavailable"] * 3
    assert all(len(answer["topics"]) == 1000 for answer in answers[:8])
    assert broker.stats()["events"]["published"] == 1000


def test_many_readers_at_once_are_all_answered_although_some_leave(broker):
    broker.admin.publish_all((f"t/{number}", "x") for number in range(2000))
    request = (f"GET /api/topics?limit=2000 HTTP/1.0\r\nAuthorization: Bearer {everything()}\r\n\r\n")
    clients = [broker.endpoint().socket() for _ in range(60)]
    with broker.paused(broker.pid):
        for client in clients:
            client.sendall(request.encode())
    for client in clients[::2]:
        client.close()
    for client in clients[1::2]:
        body = client.makefile("rb").read().partition(b"\r\n\r\n")[2]
        assert len(json.loads(body)["topics"]) == 2000


def test_a_silent_master_gives_503_and_says_whether_the_outcome_is_known(start_broker):
    broker = start_broker({**KEYS, "liveness.stuck_after": "2s", "limits.request_timeout": "2s"})
    api = Api(broker, everything())
    with broker.paused(broker.pid):
        assert verdict(api.post("publish", topic="a", data="x")) == (503, "outcome_unknown")
        assert verdict(api.get("stats")) == (503, "unavailable")
    wait_until(lambda: api.get("stats").status == 200)


def test_a_command_on_one_node_acts_on_the_cluster(cluster):
    first, second = cluster.nodes(2, cluster.redis().url, KEYS)
    inside = second.subscribe("org/1/a", token=everything())
    outside = second.subscribe("org/1/a", "org/2/a", token=grant(subscribe=["*"], sub="user"))
    api = Api(first, grant(["org/1/*"], publish=["org/1/*"], sub="backend"), "h2c")
    ids = [answer["id"] for answer in replies(api.batch(*publishes(100, "org/1/a")))]
    assert [event.last_event_id for event in inside.take(100)] == ids

    api.post("close", topic="org/1/a")
    assert second.end_reason(inside.stream_id) == "closed_by_admin"
    Api(first, everything()).post("revoke", subject="user")
    assert second.end_reason(outside.stream_id) == "revoked"
    Api(second, everything()).post("revoke", subject="backend")
    wait_until(lambda: api.get("topics", prefix="org/1/").status == 401)
