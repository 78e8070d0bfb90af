"""Nodes of this release and of the real 1.0.0 share one Redis."""

import time

import pytest

from support import holds_for, numbered, wait_until
from support.servers.cluster import FORMAT_2
from support.features.delivery import received_so_far, summarize
from support.features.health import wait_healthy
from support.features.refusals import refusal
from support.features.tokens import bearer, key_setting, mint

pytest_plugins = ["support.servers.release1"]

# The rights that release 1 documented for a Redis ACL user.
RELEASE_1_ACL = """~sse-broker ~sse-broker:* +role +select +script|load +eval +evalsha +wait +info
    +time +xread +xadd +xtrim +exists +get +set +hget +hmget +hset +hsetnx +hdel +zadd +zrem +zscore
    +zrange +zremrangebyscore""".split()
ACL_USER = {"redis.user": "broker", "redis.password": "secret"}


@pytest.fixture
def redis(cluster):
    """A server whose user has only release 1's rights. No command may be refused."""
    server = cluster.redis()
    server.call("ACL", "SETUSER", "broker", "on", ">secret", *RELEASE_1_ACL)
    yield server
    assert server.call("ACL", "LOG") == []


@pytest.fixture(params=["old then new", "new then old"])
def pair(request, cluster, redis, release1):
    settings = {**ACL_USER, "auth.keys": [key_setting()], "auth.public": ["*"]}
    nodes = [cluster.node(redis.url, settings, build=release1),
             cluster.node(redis.url, settings)]
    return nodes if request.param == "old then new" else nodes[::-1]


def test_keys_ends_and_revocations_are_shared(pair):
    one, two = pair
    subscribers = [node.subscribe("*") for node in pair]
    fields = {"key": "k", "event": "e", "finish_after": "1h"}
    first = one.publish(["a", "b"], "once", **fields)
    assert two.publish(["a", "b"], "once", **fields) == first
    assert refusal(two, "a", "other", key="k") == "key_conflict"
    end = one.admin.call("finish", topic="a")["id"]
    assert two.admin.call("finish", topic="a")["id"] == end
    assert refusal(two, "a", "late") == "topic_finished"
    old, new = (subscriber.take(2) for subscriber in subscribers)
    assert old == new and summarize(new) == ["once", "end a finished"]

    token = bearer(mint(["a"], sub="ann"))
    stream = two.subscribe("b", headers=token)
    one.admin.call("revoke", subject="ann")
    assert stream.until("broker.bye").json()["reason"] == "revoked"


def test_either_release_restarts_the_others_timer_and_it_fires_once(pair):
    one, two = pair
    subscriber = two.subscribe("*")
    one.publish("a", "first", finish_after="2s")
    holds_for(0.4, lambda: two.stats()["history"]["events"] <= 1)
    restarted = time.monotonic()
    two.publish("a", "second")
    assert summarize(subscriber.take(3)) == ["first", "second", "end a abandoned"]
    assert time.monotonic() - restarted >= 2
    assert received_so_far(one, subscriber, "b") == []


def test_a_key_publishes_once_when_the_releases_race(pair):
    subscriber = pair[0].subscribe("a")
    for node in pair:
        node.admin.send(*({"cmd": "publish", "topic": "a", "data": data, "key": data}
                          for data in numbered(200)))
    one, two = ([node.admin.receive()["id"] for _ in range(200)] for node in pair)
    assert one == two
    assert received_so_far(pair[1], subscriber, "a") == numbered(200)


def test_what_release_1_stored_in_redis_opens_whole(cluster, redis, release1):
    settings = {**ACL_USER, "auth.keys": [key_setting()], "auth.public": ["a", "waiting"],
                "redis.max_events": 10}
    token = bearer(mint(["private"], sub="ann"))
    old = cluster.node(redis.url, settings, build=release1)
    keyed = old.publish("keyed", "once", key="k")
    end = old.admin.call("finish", topic="ended")["id"]
    old.publish("waiting", "start", finish_after="1h")
    old.admin.call("revoke", subject="ann")
    ids = old.admin.publish_all(("a", data) for data in numbered(10))
    old.stop()

    # Only the last ten entries are left, so the new node learns the rest from Redis's keys.
    new = cluster.node(redis.url, settings)
    waiting = new.subscribe("waiting")
    assert [event.id for event in new.subscribe("a", replay="all").take(11)[1:]] == ids
    assert new.publish("keyed", "once", key="k") == keyed
    assert new.admin.call("finish", topic="ended")["id"] == end
    assert refusal(new, "ended", "late") == "topic_finished"
    wait_until(lambda: new.subscribe("private", headers=token).status == 401)
    assert redis.call("ZADD", "sse-broker:due", "XX", "CH", 1, "waiting") == 1  # The hour is over.
    assert summarize(waiting.rest()) == ["end waiting abandoned"]
    assert new.publish("a", "same epoch").split("-")[0] == keyed.split("-")[0]


def test_a_cluster_is_upgraded_node_by_node_while_it_publishes(cluster, redis, build, release1):
    nodes = [cluster.node(redis.url, ACL_USER, build=release1) for _ in range(3)]
    sent = []

    def publish_through(node):
        numbers = numbered(20, start=len(sent))
        ids = node.admin.publish_requests([{"cmd": "publish", "topic": "a", "data": data, "key": data,
                                            "finish_after": "1h"} for data in numbers])
        sent.extend(zip(ids, numbers, strict=True))

    start = nodes[0].publish("a", "start")
    for node in nodes:
        others = [other for other in nodes if other is not node]
        publish_through(node)
        node.stop()
        publish_through(others[0])
        node.build = build
        node.start()
        publish_through(others[1])
        wait_healthy(node)
        assert node.publish("a", "0", key="0", finish_after="1h") == sent[0][0]

    for node in nodes:
        events = node.subscribe("a", last_event_id=start).take(len(sent))
        assert [(event.id, event.data) for event in events] == sent


@pytest.mark.parametrize("request_", [
    {"cmd": "publish", "data": "x", "first": True},
    {"cmd": "publish", "data": "x", "ttl": "1h"},
    {"cmd": "touch", "finish_after": "1h"},
    {"cmd": "delete"},
], ids=["first", "ttl", "touch", "delete"])
def test_format_1_refuses_new_entries_and_release_1_cannot_decode_them(cluster, release1, request_):
    redis = cluster.redis()
    old = cluster.node(redis.url, build=release1)
    subscriber = old.subscribe("*")
    new = cluster.node(redis.url)
    error = new.admin.request(topic="a", **request_)["error"]
    assert error["code"] == "bad_request" and "set redis.format to 2" in error["message"]
    assert received_so_far(new, subscriber, "b") == []

    new.configure(FORMAT_2)
    wait_healthy(new.restart())
    new.admin.call(topic="a", **request_)
    assert received_so_far(new, subscriber, "b") == ["gap evicted?"]
    wait_until(lambda: old.stats()["history"]["events"] == 2)
