"""Deleted events leave Redis, and nodes that lag still tell their subscribers the truth."""

import time

from support import numbered, wait_until
from support.servers.cluster import FORMAT_2
from support.features.delivery import received_so_far, summarize
from support.features.health import wait_degraded, wait_healthy

ERASING = {**FORMAT_2, "history.erase_within": "2s"}


def contents(redis):
    """Every key and value that a command can read."""
    commands = {"string": ["GET"], "hash": ["HGETALL"], "zset": ["ZRANGE", 0, -1],
                "stream": ["XRANGE", "-", "+"], "none": ["GET"]}
    keys = redis.call("KEYS", "*")
    reads = ((commands[redis.call("TYPE", key)], key) for key in keys)
    return str([keys, [redis.call(command, key, *rest) for (command, *rest), key in reads]])


def wait_erased(redis):
    wait_until(lambda: "secret" not in contents(redis), "the secrets to leave Redis")


def test_deleted_data_and_keys_leave_redis_in_time_and_nothing_else_does(cluster):
    redis = cluster.redis()
    node = cluster.node(redis.url, {**FORMAT_2, "history.erase_within": "5s"})
    node.publish("a", "secret", key="secret-key")
    node.publish(["a", "b"], "shared with b", key="shared-key")
    node.admin.publish_all((f"user/{n % 2}/{n}", "other" if n % 2 else "secret") for n in range(2000))
    node.publish("expiring", "secret", ttl="100ms")
    node.admin.call("delete", topic=["a", "user/0/*"])
    deleted = time.monotonic()
    node.publish("a", "written later")
    assert "shared-key" in contents(redis)

    wait_erased(redis)
    assert time.monotonic() - deleted < 5
    left = contents(redis)
    assert left.count("other") == 1000 and "shared with b" in left and "written later" in left
    node.admin.call("delete", topic="b")
    wait_until(lambda: "shared" not in contents(redis))


def test_the_key_of_a_trimmed_event_leaves_redis_but_nodes_still_honour_it(cluster):
    redis = cluster.redis()
    node = cluster.node(redis.url, {**FORMAT_2, "history.erase_within": "1s", "redis.max_events": 5})
    first = node.publish("a", "x", key="secret-key")
    node.admin.publish_all(("b", data) for data in numbered(10))
    wait_erased(redis)
    assert node.publish("a", "x", key="secret-key") == first


def test_a_key_that_was_used_again_survives_the_erasure_of_its_first_event(cluster):
    redis = cluster.redis()
    node = cluster.node(redis.url, FORMAT_2)
    redis.call("SET", "sse-broker:eraser", "")
    node.publish("a", "secret", key="k")
    node.admin.call("delete", topic="a")
    second = node.publish("a", "second", key="k")
    redis.call("DEL", "sse-broker:eraser")
    wait_erased(redis)
    assert redis.call("EXISTS", "sse-broker:key:k")
    assert cluster.node(redis.url, FORMAT_2).publish("a", "second", key="k") == second


def test_a_lagging_node_gives_a_gap_only_to_subscribers_of_the_erased_events(cluster):
    redis = cluster.redis("user cut on >password ~* +@all")
    one = cluster.node(redis.url, ERASING)
    lagging = cluster.node(redis.url, {**ERASING, "redis.user": "cut", "redis.password": "password"})
    cursor = lagging.publish("start", "start")
    live = {topic: lagging.subscribe(topic) for topic in ("user/a", "user/quiet", "b")}
    told = lagging.subscribe("user/a", deleted="event")
    lagging.wait_live(4)
    redis.call("ACL", "SETUSER", "cut", "off")
    redis.call("CLIENT", "KILL", "USER", "cut")

    # More holes than one page of notes covers.
    one.admin.publish_all(each for data in numbered(1500) for each in (("user/a", "secret"), ("b", data)))
    one.admin.call("delete", topic="user/*")
    wait_erased(redis)
    redis.call("ACL", "SETUSER", "cut", "on")

    assert received_so_far(one, live["b"], "b") == numbered(1500)
    assert received_so_far(one, live["user/quiet"], "user/quiet") == []
    assert told.take(1)[0].type == "broker.deleted"
    assert set(received_so_far(one, live["user/a"], "user/a")) == {"gap evicted"}
    for node in lagging, cluster.node(redis.url, ERASING):
        assert node.subscribe("b", last_event_id=cursor).take(1)[0].data == "0"
        assert summarize(node.subscribe("user/a", last_event_id=cursor).take(2)) == [
            "gap evicted", "marker"]
        assert summarize(node.subscribe("user/a", replay="all").take(1)) == ["marker"]


def test_an_entry_that_was_removed_by_hand_is_a_gap_for_everyone(cluster):
    redis = cluster.redis()
    one = cluster.node(redis.url, ERASING)
    one.admin.publish_all(("a", data) for data in numbered(3))
    redis.call("XDEL", "sse-broker", redis.call("XRANGE", "sse-broker", "-", "+")[2][0])
    node = cluster.node(redis.url, ERASING)
    assert summarize(node.subscribe("a", replay="all").take(3)) == ["0", "gap evicted?", "2"]


def test_a_node_that_was_down_applies_a_deletion_that_redis_has_trimmed(cluster):
    redis = cluster.redis()
    settings = {**ERASING, "redis.max_events": 5}
    one, away = cluster.nodes(2, redis.url, settings)
    away.publish("user/a", "secret", final=True)
    away.publish("user/b", "stays")
    away.stop()
    one.admin.call("delete", topic="user/a")
    for data in numbered(10):
        one.publish("other", data)

    wait_healthy(away.start())
    replay = received_so_far(away, away.subscribe("user/*", replay="all"), "user/a")
    assert [each for each in replay if each != "gap evicted?"] == ["stays"]


def test_another_node_erases_if_the_one_with_the_lease_has_died(cluster):
    redis = cluster.redis()
    one, two = cluster.nodes(2, redis.url, ERASING)
    one.publish("a", "secret")
    redis.call("SET", "sse-broker:eraser", "")
    one.admin.call("delete", topic="a")
    one.kill()
    assert "secret" in contents(redis)
    redis.call("PEXPIRE", "sse-broker:eraser", 200)
    wait_erased(redis)
    assert two.admin.call("health")["healthy"]


def test_health_warns_if_redis_refuses_the_erasure(cluster):
    redis = cluster.redis("user broker on >password ~* +@all -xrevrange")
    node = cluster.node(redis.url, {**ERASING, "redis.user": "broker", "redis.password": "password"})
    node.publish("a", "secret")
    node.admin.call("delete", topic="a")
    assert "NOPERM" in str(wait_degraded(node, "redis_not_erased")["warnings"])
    redis.call("ACL", "SETUSER", "broker", "+xrevrange")
    wait_erased(redis)


def test_a_new_node_does_not_revive_the_state_of_topics_under_a_deleted_wildcard(cluster):
    redis = cluster.redis()
    settings = {**FORMAT_2, "redis.max_events": 5}
    first = cluster.node(redis.url, settings)
    first.publish("user/ended", "x", final=True)
    first.publish("user/timed", "x", ttl="1h", finish_after="1h")
    first.admin.call("delete", topic="user/*")
    first.publish("user/later", "x", ttl="1h")
    first.admin.publish_all(("other", data) for data in numbered(10))
    first.stop()

    cluster.node(redis.url, settings).publish(["user/ended", "user/timed", "user/later"], "again")
    assert redis.call("HKEYS", "sse-broker:ttls") == ["user/later"]
    assert redis.call("EXISTS", "sse-broker:waits", "sse-broker:due", "sse-broker:end:user/ended") == 0


def test_thousands_of_timers_that_are_due_at_once_each_fire_once(cluster):
    redis = cluster.redis()
    one, two = cluster.nodes(2, redis.url, FORMAT_2)
    subscriber = two.subscribe("t/*")
    # The ttls are on other topics, because a deletion would hide the events that are not yet read.
    one.admin.publish_requests([
        {"cmd": "publish", "topic": topic, "data": "x", timer: "200ms"} for n in range(2000)
        for topic, timer in ((f"t/{n}", "finish_after"), (f"expiring/{n}", "ttl"))])
    ends = [each for each in summarize(subscriber.take(4000)) if each != "x"]
    assert sorted(ends) == sorted(f"end t/{n} abandoned" for n in range(2000))
    wait_until(lambda: redis.call("EXISTS", "sse-broker:ttls", "sse-broker:ttls-due") == 0)
    notes = redis.call("ZRANGE", "sse-broker:notes", 0, -1)
    assert sum(note[40] == "d" for note in notes) == 2000
