"""The commands `event` and `publishers`, the rates of prefixes, and a stream's cursor and gaps."""

import re
import time

import pytest

from support import wait_until
from support.clients.api import Api, grant
from support.features.history import folder_holds
from support.features.tokens import bearer, key_setting, mint

AUTH = {"auth.keys": [key_setting()], "auth.public": ["*"]}
pytestmark = pytest.mark.config(AUTH)


def post(broker, topic, subject, **headers):
    response = broker.request("POST", f"/events?topic={topic}",
                              {**bearer(mint(publish=["*"], sub=subject)), **headers}, b"x")
    return response.json()["id"]


def error_of(broker, command, **fields):
    return broker.admin.request(command, **fields)["error"]


@pytest.mark.config({**AUTH, "trusted_proxies": ["127.0.0.1"]})
def test_an_event_names_its_publisher_on_every_route_and_after_a_restart(broker):
    began_ms = int(time.time() * 1000)
    token = grant(publish=["*"], sub="api")
    publishers = {
        post(broker, "a", "web", **{"X-Forwarded-For": "192.0.2.7"}): ("web", "192.0.2.7"),
        Api(broker, token).post("publish", topic="a", data="x").json()["id"]: ("api", "127.0.0.1"),
        broker.request("POST", "/events?topic=a&split=lines", bearer(token), b"x\n").json()["id"]:
            ("api", "127.0.0.1"),
        broker.publish("a", "x"): (None, None),
    }
    broker.restart()
    for event_id, (subject, peer) in publishers.items():
        event = broker.admin.call("event", id=event_id)
        assert event["publisher"] == {"subject": subject, "peer": peer}
        assert event["retained"] and event["topics"] == ["a"]
        assert began_ms <= event["time_ms"] <= time.time() * 1000
    sizes = [broker.admin.call("event", id=event_id)["bytes"] for event_id in publishers]
    assert sum(sizes) == broker.admin.call("topic", topic="a")["bytes"]
    assert re.search(r"Subject +web\nPeer +192.0.2.7", broker.ssectl("event", [*publishers][0]).stdout)


@pytest.mark.config({**AUTH, "history.erase_within": "1s"})
def test_a_deleted_event_tells_nothing_and_its_publisher_is_erased(broker):
    shared = broker.publish(["a", "b"], "x")
    deleted = post(broker, "a", "secret-publisher")
    assert folder_holds(broker, b"secret-publisher")
    broker.admin.call("delete", topic="a")
    assert broker.admin.call("event", id=shared)["topics"] == ["b"]
    assert broker.admin.call("event", id=deleted) == {
        "ok": True, "id": deleted, "retained": False, "topics": [], "time_ms": None, "bytes": None,
        "publisher": None}
    wait_until(lambda: not folder_holds(broker, b"secret-publisher"))


@pytest.mark.config({"tenants.topics": "org/{tenant}/*"})
def test_an_event_is_found_by_its_key_within_its_tenant(broker):
    ids = {topic: broker.publish(topic, "x", key="k") for topic in ("org/1/a", "org/2/a")}
    assert broker.admin.call("event", key="k", topic="org/1/*")["id"] == ids["org/1/a"]
    assert broker.admin.call("event", key="k", topic="org/2/other")["id"] == ids["org/2/a"]
    assert "tenant" in error_of(broker, "event", key="k")["message"]
    plain = broker.publish("plain", "x", key="k")
    assert broker.admin.call("event", key="k")["id"] == plain
    assert [error_of(broker, "event", **fields)["code"] for fields in (
        {}, {"id": "junk"}, {"id": plain, "key": "k"}, {"id": "abc-1"}, {"id": plain + "0"},
        {"key": "other"})] == ["bad_request"] * 3 + ["not_found"] * 3


@pytest.mark.parametrize("redis_format", [1, 2])
def test_every_node_knows_an_event_s_publisher(cluster, redis_format):
    url = cluster.redis().url
    first, second = (cluster.node(url, {**AUTH, "redis.format": redis_format}) for _ in range(2))
    topic = "a/1" if redis_format == 1 else "a/1&ttl=1h"
    event_id = post(first, topic, "web", **{"Idempotency-Key": "k"})
    wait_until(lambda: second.admin.request("event", id=event_id)["ok"])
    assert second.admin.call("event", key="k")["publisher"] == {"subject": "web", "peer": "127.0.0.1"}
    assert [row["subject"] for row in second.admin.call("publishers")["publishers"]] == ["web"]


def test_a_flood_over_many_topics_is_named_by_its_prefix_and_its_publisher(broker):
    assert broker.subscribe("quiet/news").stream_id
    broker.admin.publish_all([("quiet/news", "x")] * 50 + [("flat", "x" * 5000)])
    Api(broker, grant(publish=["*"], sub="runaway")).batch(*(
        {"cmd": "publish", "topic": f"org/7/{number}/state", "data": "x"} for number in range(5000)))
    reply = broker.admin.call("topics", limit=1)
    first, second, third = reply["prefixes"][:3]
    assert [row["prefix"] for row in (first, second, third)] == ["org/", "org/7/", "quiet/"]
    assert first["rate"] == second["rate"] > 20 * third["rate"]
    busiest, local = broker.admin.call("publishers")["publishers"]
    assert (busiest["subject"], busiest["peer"], local["peer"]) == ("runaway", "127.0.0.1", "unix")
    assert re.search(r"BUSIEST PREFIXES.*\norg/ ", broker.ssectl("top", "--interval", "10ms").stdout)

    within_grant = Api(broker, grant(admin=["quiet/*"])).get("topics", prefix="quiet/").json()
    assert [row["prefix"] for row in within_grant["prefixes"]] == ["quiet/"]
    groups = broker.admin.call("topics", by_prefix=True)["prefixes"]
    assert [(row["prefix"], row["topics"], row["events"]) for row in groups] == [
        ("org/", 5000, 5000), ("quiet/", 1, 50), ("", 1, 1)]
    assert sum(row["bytes"] for row in groups) == broker.stats()["history"]["bytes"]
    assert busiest["bytes_rate"] / busiest["rate"] == pytest.approx(groups[0]["bytes"] / 5000, rel=0.02)
    assert re.search(r"^org/7/ +5,000", broker.ssectl("topics", "org/", "--by-prefix").stdout, re.M)
    assert [row["topic"] for row in broker.admin.call("topics", sort="bytes", limit=2)["topics"]] == [
        "quiet/news", "flat"]


def test_rates_survive_an_upgrade(broker):
    post(broker, "a/1", "web")
    broker.admin.call("upgrade")
    assert re.search(r"127.0.0.1 .* web", broker.ssectl("publishers").stdout)


def test_a_stream_s_row_has_its_time_cursor_last_id_and_gaps(broker):
    first = broker.publish("a", "1")
    began_ms = time.time() * 1000
    subscribers = [broker.subscribe("a", last_event_id=cursor) for cursor in (first, "junk")]
    subscribers.append(broker.subscribe("a"))
    ids = [subscriber.stream_id for subscriber in subscribers]
    last = broker.publish("a", "2")
    for subscriber in subscribers:
        subscriber.until("message")
    expected = [(first, last, 0), ("junk", last, 1), (None, last, 0)]

    def rows(command):
        found = [broker.wait_listed(command, stream_id) for stream_id in ids]
        assert all(began_ms - 2 <= row["opened_ms"] <= time.time() * 1000 for row in found)
        return [(row["resumed_from"], row["last_id"], row["gaps"]) for row in found]

    assert rows("streams") == expected
    for pid in broker.worker_pids():
        broker.kill_worker(pid)
    assert rows("ended") == expected
