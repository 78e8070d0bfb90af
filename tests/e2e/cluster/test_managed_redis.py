"""Managed Redis services, cluster mode, Sentinel's users, and Redis's memory."""

import re
import socket

from support import REPO, numbered, reserve_port, wait_until
from support.servers.cluster import FORMAT_2, wait_reconnected
from support.features.delivery import received_so_far, summarize
from support.features.health import wait_degraded, wait_healthy, wait_problem
from support.programs import LineReader
from support.features.refusals import refusal

HASH_TAG = {"redis.stream": "{sse-broker}"}


def use_every_feature(redis, node):
    subscriber = node.subscribe("b")
    node.publish("p/a", "last", key="k", final=True)
    node.publish("b", "first", finish_after="100ms", first=True)
    node.publish("c", "secret", ttl="100ms", key="l")
    node.admin.call("touch", topic="d", finish_after="1h")
    node.admin.call("delete", topic=["p/*", "d"])
    node.publish("p/a", "again")
    node.admin.call("revoke", subject="ann")
    node.admin.call("close", topic="e")
    assert summarize(subscriber.rest()) == ["first", "end b abandoned"]
    stream = node.config["redis"].get("stream", "sse-broker")
    wait_until(lambda: "secret" not in str(redis.call("XRANGE", stream, "-", "+")))


def test_the_documented_rights_are_enough_for_format_2(cluster):
    blocks = re.findall(r"```acl\n(.*?)```", (REPO / "docs/reference/redis.md").read_text(), re.S)
    redis = cluster.redis()
    redis.call("ACL", "SETUSER", "broker", "on", ">secret", *" ".join(blocks).split())
    use_every_feature(redis, cluster.node(redis.url, {
        **FORMAT_2, "redis.user": "broker", "redis.password": "secret", "redis.max_bytes": "64KiB",
        "history.erase_within": "1s"}))
    assert redis.call("ACL", "LOG") == []


def test_scripts_call_no_info_and_declare_their_keys_and_nothing_needs_role(cluster):
    redis = cluster.redis('rename-command ROLE ""')
    with socket.create_connection(("127.0.0.1", redis.port)) as monitor:
        monitor.sendall(b"MONITOR\r\n")
        lines = LineReader(monitor)
        assert lines.line() == "+OK\r"
        use_every_feature(redis, cluster.node(redis.url, {**FORMAT_2, "history.erase_within": "1s"}))
        redis.call("ECHO", "the-end")

        declared, commands = [], set()
        while "the-end" not in (line := lines.line()):
            command, *words = re.findall(r'"((?:[^"\\]|\\.)*)"', line)
            if command.startswith("EVAL"):
                declared = words[2:2 + int(words[1])]
            elif " lua] " in line:
                commands.add(command)
                keys = [word for word in words if word.startswith("sse-broker")]
                assert set(keys) <= set(declared), line
    assert {"XADD", "XDEL", "DEL"} <= commands and "INFO" not in commands


def cluster_mode_server(cluster):
    bus_port = reserve_port()
    server = cluster.redis("cluster-enabled yes", f"cluster-port {bus_port}",
                           "cluster-node-timeout 500")
    server.bus_port = bus_port
    return server


def cluster_mode_pair(cluster):
    """Two cluster-mode servers that know each other. The first has every slot."""
    owner, other = cluster_mode_server(cluster), cluster_mode_server(cluster)
    owner.call("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
    owner.call("CLUSTER", "MEET", "127.0.0.1", other.port, other.bus_port)
    for server in owner, other:
        wait_until(lambda: "cluster_state:ok" in server.call("CLUSTER", "INFO"))
    return owner, other


def test_a_cluster_mode_server_works_with_a_hash_tag_through_a_failover(cluster):
    master, replica = cluster_mode_pair(cluster)
    replica.call("CLUSTER", "REPLICATE", master.call("CLUSTER", "MYID"))
    wait_problem(cluster.node(master.url, ready=False), "needs a hash tag")

    settings = {**HASH_TAG, **FORMAT_2, "history.erase_within": "1s"}
    direct, redirected = cluster.node(master.url, settings), cluster.node(replica.url, settings)
    use_every_feature(master, redirected)
    subscriber = direct.subscribe("a")
    before = redirected.publish("a", "before")
    assert subscriber.data(1) == ["before"]

    written = int(re.search(r"master_repl_offset:(\d+)", master.call("INFO"))[1])
    wait_until(lambda: "master_link_status:up" in (info := replica.call("INFO"))
               and int(re.search(r"slave_repl_offset:(\d+)", info)[1]) >= written)
    # Following the redirection may have counted as a reconnection.
    reconnects = {node: node.stats()["redis"]["reconnects"] for node in (direct, redirected)}
    master.kill()
    replica.call("CLUSTER", "FAILOVER", "TAKEOVER")
    for node, count in reconnects.items():
        wait_reconnected(node, count + 1)
    assert received_so_far(redirected, subscriber, "a") == []
    assert direct.publish("a", "after").split("-")[0] != before.split("-")[0]


def test_a_restart_of_redis_starts_a_new_epoch_even_if_no_node_saw_it(cluster):
    redis = cluster.redis()
    first = cluster.node(redis.url)
    first.publish("a", "saved")
    redis.call("SAVE")
    lost = first.publish("a", "lost")
    first.stop()
    redis.kill()
    redis.start()
    assert cluster.node(redis.url).publish("a", "new").split("-")[0] != lost.split("-")[0]


def test_sentinels_take_a_user(cluster):
    master = cluster.redis()
    sentinel = cluster.redis(f"sentinel monitor events 127.0.0.1 {master.port} 1", "user default off",
                             "user watcher on >sesame +@all", sentinel=True)
    settings = {"redis.sentinels": [f"127.0.0.1:{sentinel.port}"], "redis.sentinel_password": "sesame"}
    assert cluster.node("redis://events", {**settings, "redis.sentinel_user": "watcher"}).publish("a", "x")
    wait_problem(cluster.node("redis://events", settings, ready=False), "WRONGPASS")


def stream_bytes(redis):
    return redis.call("MEMORY", "USAGE", "sse-broker", "SAMPLES", 0)


def test_max_bytes_bounds_the_stream_whatever_the_size_of_events(cluster):
    redis = cluster.redis()
    node = cluster.node(redis.url, {"redis.max_bytes": "1MiB"})
    subscriber = node.subscribe("a")
    for size, count in (100, 12_000), (30_000, 150), (200_000, 12), (1000, 2000):
        node.admin.publish_all([("b", "x" * size)] * count)
        assert 0.5 < stream_bytes(redis) / (1 << 20) < 1.3, size
    assert received_so_far(node, subscriber, "a") == []


def test_a_full_redis_is_trimmed_and_no_publish_fails_or_changes_its_order(cluster):
    redis = cluster.redis("maxmemory 8mb")
    one, two = cluster.nodes(2, redis.url)
    subscriber = two.subscribe("a")
    for data in numbered(30):
        one.admin.publish_all([("a", data), *[("b", "x" * 50_000)] * 10])
        assert subscriber.data(1) == [data]
    assert wait_degraded(one, "redis_full")["healthy"]
    assert redis.call("XLEN", "sse-broker") > 20


def test_a_node_recovers_a_redis_that_was_full_before_it_started(cluster):
    redis = cluster.redis()
    first = cluster.node(redis.url)
    first.admin.publish_all([("a", "x" * 50_000)] * 200)
    first.stop()
    redis.call("CONFIG", "SET", "maxmemory", "6mb")
    node = cluster.node(redis.url)
    node.publish("a", "fits")

    redis.call("CONFIG", "SET", "maxmemory", 1)
    assert refusal(node, "a", "refused") == "unavailable"
    redis.call("CONFIG", "SET", "maxmemory", "6mb")
    wait_healthy(node)
