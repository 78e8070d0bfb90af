"""A node that is new, or has been away, catches up with its cluster."""

import time

import pytest

from support import numbered, wait_until
from support.servers.cluster import FORMAT_2
from support.features.delivery import flood, received_so_far, summarize
from support.features.health import wait_degraded, wait_healthy, wait_recovered
from support.processes import memory_bytes
from support.features.refusals import refusal
from support.features.tokens import bearer, key_setting, mint

KEPT = {**FORMAT_2, "redis.max_events": 20, "history.classes": [
    {"topics": ["latest/*"], "keep": "latest", "max_bytes": "4MiB"},
    {"topics": ["all/*"], "keep": "all", "max_bytes": "4MiB"}]}


def peak_memory(node):
    return memory_bytes(node.pid, ("VmHWM",))


@pytest.mark.plain_only
def test_catching_up_on_large_events_takes_bounded_memory(cluster):
    url = cluster.redis().url
    settings = {"history.max_bytes": "32MiB"}
    first = cluster.node(url, settings)
    first.admin.publish_all([("a", "small")] * 16)
    for _ in range(60):
        last = first.publish("a", "\n" * (1 << 20))
    first.stop()

    joined = cluster.node(url, settings)
    assert joined.stats()["events"]["published"] == 76
    assert received_so_far(joined, joined.subscribe("a", last_event_id=last), "a") == []
    assert peak_memory(joined) < 100 << 20


def test_an_event_larger_than_a_read_is_read_and_erased(cluster):
    redis = cluster.redis()
    settings = {**FORMAT_2, "limits.event_bytes": "6MiB", "history.erase_within": "1s"}
    one = cluster.node(redis.url, settings)
    sent = ["before", "x" * (5 << 20), "after"]
    one.admin.publish_all(("a", data) for data in sent)
    assert cluster.node(redis.url, settings).subscribe("a", replay="all").data(3) == sent
    one.admin.call("delete", topic="a")
    wait_until(lambda: redis.call("XLEN", "sse-broker") == 2)


def test_a_long_list_of_revocations_is_read_in_pages(cluster):
    redis = cluster.redis()
    until_ms = int(time.time() + 3600) * 1000
    redis.call("EVAL", """for n = 1, 3000 do
        local subject = 'user' .. n
        redis.call('ZADD', KEYS[1], ARGV[2] + n, struct.pack('<LI4c0LL', 1, #subject, subject,
                                                            tonumber(ARGV[1]), ARGV[2] + n))
        end""", 1, "sse-broker:revoked", int(time.time()) + 60, until_ms)
    node = cluster.node(redis.url, {"auth.keys": [key_setting()]})
    for subject in "user1", "user256", "user257", "user2744", "user2745", "user3000":
        token = bearer(mint(["a"], sub=subject))
        wait_until(lambda: node.subscribe("a", headers=token).status == 401)
    assert node.subscribe("a", headers=bearer(mint(["a"], sub="user3001"))).status == 200


def test_revocations_reach_a_node_whose_disk_is_frozen(cluster, faults):
    url = cluster.redis().url
    settings = {"auth.keys": [key_setting()]}
    other, frozen = cluster.node(url, settings), cluster.node(url, settings, env=faults.env)
    streams = [frozen.subscribe("a", token=mint(["a"], sub=subject)) for subject in ("ann", "bob")]
    with faults.frozen_disk() as fault:
        other.publish("b", "stuck")
        fault.wait_hit()
        other.admin.call("revoke", subject="ann")
        frozen.connect_admin().send({"cmd": "revoke", "subject": "bob"})
        assert [stream.until("broker.bye").json()["reason"] for stream in streams] == ["revoked"] * 2


def test_a_subscriber_without_a_cursor_does_not_get_the_backlog(cluster):
    redis = cluster.redis("user cut off >secret ~* +@all")
    one = cluster.node(redis.url)
    one.admin.publish_all(("a", data) for data in numbered(3000))
    joining = cluster.node(redis.url, {"redis.user": "cut", "redis.password": "secret"}, ready=False)
    live, replaying = joining.subscribe("a"), joining.subscribe("a", replay="all")
    joining.wait_live(2)
    one.publish("a", "after it connected")

    redis.call("ACL", "SETUSER", "cut", "on")
    assert received_so_far(one, live, "a") == ["after it connected"]
    assert replaying.data(3001) == [*numbered(3000), "after it connected"]


def test_a_node_honours_and_restarts_timers_whose_start_it_never_read(cluster):
    redis = cluster.redis()
    settings = {**FORMAT_2, "redis.max_events": 5}
    first = cluster.node(redis.url, settings)
    first.publish("waiting", "start", finish_after="1h")
    first.publish("expiring", "start", ttl="1h")
    first.admin.publish_all(("other", data) for data in numbered(10))
    first.stop()
    # This shortens the durations but not the deadlines, so each timer fires only if it is restarted.
    for key, topic in ("sse-broker:waits", "waiting"), ("sse-broker:ttls", "expiring"):
        redis.call("HSET", key, topic, redis.call("HGET", key, topic).replace("3600000", "500", 1))

    node = cluster.node(redis.url, settings)
    waiting, expiring = node.subscribe("waiting"), node.subscribe("expiring", deleted="event")
    restarted = time.monotonic()
    node.publish(["waiting", "expiring"], "more")
    assert summarize(waiting.rest()) == ["more", "end waiting abandoned"]
    assert time.monotonic() - restarted >= 0.5
    assert expiring.until("broker.deleted").json() == {"topic": "expiring"}


def kept_events(node, count):
    events = node.subscribe("latest/*", "all/*", replay="latest").take(count)
    return [(event.id, event.data) for event in events]


def test_a_node_started_from_a_copy_serves_the_same_kept_events(cluster):
    redis = cluster.redis()
    first = cluster.node(redis.url, KEPT)
    topics = [*(f"latest/{n}" for n in range(30)), *(f"all/{n}" for n in range(30))]
    sent = [(first.publish(topic, topic), topic) for topic in topics]
    for _ in range(100):
        first.publish("latest/hot", "x" * 60_000)
    first.admin.call("delete", topic="latest/hot")
    first.stop()

    copy = cluster.node(redis.url, KEPT, history=first.history_dir)
    wait_healthy(first.start())
    sent.append((first.publish("all/later", "later"), "later"))
    copy.publish("other", "acknowledged once the node has caught up")
    assert kept_events(copy, len(sent)) == kept_events(first, len(sent)) == sent
    assert copy.subscribe("all/*", replay="all").data(31) == [*topics[30:], "later"]
    assert copy.admin.call("health")["healthy"]


def test_a_node_without_a_copy_reports_a_gap_and_that_it_lacks_kept_events(cluster, folder):
    redis = cluster.redis()
    first = cluster.node(redis.url, KEPT)
    for data in numbered(30):
        first.publish("all/a", data)
    node = cluster.node(redis.url, KEPT, ready=False)
    for _ in "before", "and after a restart":
        health = wait_degraded(node, "lacks_kept_events")
        assert not health["healthy"] and "lacks kept events" in str(health["problems"])
        assert summarize(node.subscribe("all/a", replay="all").take(21)) == [
            "gap evicted?", *numbered(20, start=10)]
        node.restart()
    assert first.admin.call("health")["healthy"]

    node.admin.call("backup", dir=str(folder / "backup"))
    restored = cluster.node(redis.url, KEPT, ready=False, history=folder / "backup")
    wait_degraded(restored, "lacks_kept_events")

    (node.history_dir / "lacks-kept-events").unlink()
    node.reload()
    wait_recovered(node, "lacks_kept_events")
    wait_healthy(node)


def test_the_accepting_node_decides_on_storage_full_and_the_others_store_the_event(cluster):
    url = cluster.redis().url
    small, large = (
        cluster.node(url, {**FORMAT_2, "history.classes": [
            {"topics": ["all/*"], "keep": "all", "max_bytes": size}]}) for size in ("4MiB", "16MiB"))
    flood(large, "all/a")
    assert len(small.subscribe("all/a", replay="all").data(96)) == 96
    assert refusal(small, "all/b", "x") == "storage_full"
    assert small.admin.call("delete", topic="all/a")["deleted"] == 1
    small.publish("all/b", "x")


def test_a_topic_that_began_with_first_has_no_gap_on_a_node_that_missed_older_entries(cluster):
    redis = cluster.redis()
    settings = {**FORMAT_2, "redis.max_events": 5}
    one = cluster.node(redis.url, settings)
    one.admin.publish_all(("other", data) for data in numbered(10))
    one.publish("declared", "start", first=True)
    one.publish("plain", "start")
    node = cluster.node(redis.url, settings)
    assert summarize(node.subscribe("declared", replay="all").take(1)) == ["start"]
    assert summarize(node.subscribe("plain", replay="all").take(2)) == ["gap evicted?", "start"]
