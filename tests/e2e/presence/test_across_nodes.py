"""Presence in a cluster."""

import re
import time

from support import REPO, holds_for, wait_until
from support.servers.cluster import wait_reconnected
from support.features.health import wait_degraded
from support.features.presence import PRESENCE, changes, enter, members, wait_members

NODE_TIMEOUT = 2
NODES = {**PRESENCE, "presence.node_timeout": f"{NODE_TIMEOUT}s"}


def test_nodes_share_members_in_format_1_with_the_documented_rights(cluster):
    page = (REPO / "docs/reference/redis.md").read_text()
    redis = cluster.redis()
    redis.call("ACL", "SETUSER", "broker", "on", ">secret",
               *re.search(r"```acl\n(.*?)```", page, re.S)[1].split())
    settings = {**NODES, "presence.grace": "1h", "redis.user": "broker", "redis.password": "secret"}
    first = cluster.node(redis.url, settings)
    ann = enter(first, "ann", info={"name": "Ann"})
    wait_members(first, {"ann": 1})
    entries = redis.call("XLEN", "sse-broker")

    second = cluster.node(redis.url, settings)
    watcher = enter(second, None, presence=1)
    assert watcher.until("broker.presence").json()["members"] == [
        {"subject": "ann", "info": {"name": "Ann"}}]
    ann.close()
    enter(second, "ann"), enter(second, "ann"), enter(first, "ann")
    enter(first, "bob").close()
    for node in first, second:
        wait_members(node, {"ann": 3, "bob": 0})
        node.reload({"presence.grace": "50ms"})
        wait_members(node, {"ann": 3})
    assert changes(watcher, 2) == [("join", "bob"), ("leave", "bob")]
    assert redis.call("XLEN", "sse-broker") == entries and redis.call("ACL", "LOG") == []


def test_the_members_of_a_killed_or_stopped_node_leave(cluster):
    stays, stopped, killed = cluster.nodes(3, cluster.redis().url, NODES)
    stays.reload({"presence.node_timeout": "1h"})
    enter(stopped, "ann"), enter(killed, "bob"), enter(killed, "cy"), enter(stays, "cy")
    wait_members(stays, {"ann": 1, "bob": 1, "cy": 2})
    watcher = enter(stays, None, presence=1)
    assert changes(watcher, 1) == [("presence", ["ann", "bob", "cy"])]
    stopped.stop()
    assert changes(watcher, 1) == [("leave", "ann")]

    stays.reload(NODES)
    began = time.monotonic()
    killed.kill()
    assert changes(watcher, 1) == [("leave", "bob")]
    assert time.monotonic() - began > NODE_TIMEOUT / 2
    assert members(stays) == {"cy": 1}


def test_nobody_leaves_while_redis_is_down_and_nodes_agree_again_after_it_lost_everything(cluster):
    redis = cluster.redis()
    first, second = cluster.nodes(2, redis.url, NODES)
    enter(first, "ann")
    bob = enter(first, "bob")
    wait_members(second, {"ann": 1, "bob": 1})
    watcher = enter(second, None, presence=1)
    assert changes(watcher, 1) == [("presence", ["ann", "bob"])]

    redis.kill()
    bob.close()
    enter(first, "cy")
    wait_members(first, {"ann": 1, "cy": 1})
    holds_for(NODE_TIMEOUT + 0.5, lambda: members(second) == {"ann": 1, "bob": 1})
    # The nodes pause between their attempts, so one may be back long before the other.
    second.reload({"presence.node_timeout": "1h"})
    redis.start()
    # The watcher also gets a broker.gap, because Redis has lost the events' stream.
    assert watcher.until("broker.join").json()["subject"] == "cy"
    assert watcher.until("broker.leave").json()["subject"] == "bob"
    wait_reconnected(first)


def test_a_node_that_was_given_up_for_dead_gets_its_members_back(cluster):
    first, second = cluster.nodes(2, cluster.redis().url, NODES)
    enter(first, "ann")
    wait_members(second, {"ann": 1})
    with first.paused(first.pid):
        wait_members(second, {})
    wait_members(second, {"ann": 1})


def test_presence_works_in_cluster_mode_and_says_when_redis_refuses_it(cluster):
    redis = cluster.redis("cluster-enabled yes")
    redis.call("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
    wait_until(lambda: "cluster_state:ok" in redis.call("CLUSTER", "INFO"))
    first, second = cluster.nodes(2, redis.url, {**NODES, "redis.stream": "{sse}"})
    enter(first, "ann")
    wait_members(second, {"ann": 1})

    redis.call("ACL", "SETUSER", "default", "-xadd")
    enter(first, "bob")
    wait_degraded(first, "presence_not_shared")
    redis.call("ACL", "SETUSER", "default", "+xadd")
    wait_members(second, {"ann": 1, "bob": 1})
