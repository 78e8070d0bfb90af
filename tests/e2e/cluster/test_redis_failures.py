"""Redis stops, restarts, fails over or is flushed. Every lost event is reported as a gap."""

import re
import socket

import pytest

from support import Endpoint, LineReader, reserve_port, wait_until
from support.clients.background_clients import ClientThreads, Publisher, ResumingSubscriber
from support.servers.cluster import wait_reconnected
from support.features.delivery import received_so_far, summarize
from support.servers.proxies import documented, run_proxy
from support.features.health import wait_healthy, wait_problem
from support.features.refusals import refusal


def balancer(folder, nodes):
    """The documented settings, with a server line for each node."""
    # HAProxy leaves out a node that fails its first check.
    wait_until(lambda: all(node.request("GET", "/readyz").status == 200 for node in nodes))
    front = Endpoint(("127.0.0.1", reserve_port()))
    settings = documented("haproxy")
    servers = "".join(f"server n{n} {node.endpoint().text} \\1\n" for n, node in enumerate(nodes))
    settings = re.sub(r"server one \S+ (.*)\n", servers, settings)
    return run_proxy("haproxy", folder, settings.replace("bind :80", f"bind {front.text}"), front)


def fail_over_to(replica, master):
    """Kills the master, and moves the replica to its address as a floating address would."""
    master.kill()
    replica.call("REPLICAOF", "NO", "ONE")
    replica.call("CONFIG", "SET", "port", master.port)
    replica.port = master.port


def detach(replica):
    """Stops replication. The replica keeps the data that it has."""
    replica.call("REPLICAOF", "127.0.0.1", reserve_port())


def test_while_redis_is_away_streams_stay_open_and_publishing_says_why(cluster):
    redis = cluster.redis()
    node = cluster.node(redis.url, {"liveness.heartbeat": "100ms"})
    subscriber = node.subscribe("a", heartbeat="event")
    node.publish("a", "before")
    assert subscriber.data(1) == ["before"]

    redis.save_and_stop()
    wait_problem(node, "Redis is unavailable")
    assert refusal(node, "a", "refused") == "unavailable"
    assert node.admin.request("revoke", subject="x")["error"]["code"] == "unavailable"
    assert node.request("GET", "/healthz").status == 200
    assert node.subscribe("a", replay="all").data(1) == ["before"]
    assert subscriber.until("broker.ping")
    link = node.stats()["redis"]
    assert not link["connected"] and link["lag_ms"] > 0

    redis.start()
    wait_reconnected(node)
    assert received_so_far(node, subscriber, "a") == []


def test_a_node_starts_without_redis_and_joins_when_it_comes(cluster):
    redis = cluster.redis()
    redis.kill()
    node = cluster.node(redis.url, ready=False)
    subscriber = node.subscribe("a")
    assert refusal(node, "a", "refused") == "unavailable"
    redis.start()
    wait_healthy(node)
    assert received_so_far(node, subscriber, "a") == []


def test_a_hung_redis_gives_outcome_unknown_and_a_retry_with_the_key_is_safe(cluster):
    redis = cluster.redis()
    node = cluster.node(redis.url)
    subscriber = node.subscribe("a")
    with redis.paused():
        node.admin.send({"cmd": "publish", "topic": "a", "data": "once", "key": "k"})
        assert node.connect_admin().call("stats")
        assert node.admin.receive()["error"]["code"] == "outcome_unknown"
        wait_problem(node, "Redis is unavailable")
    wait_reconnected(node)
    node.publish("a", "once", key="k")
    assert received_so_far(node, subscriber, "a") == ["once"]


def test_a_redis_that_refuses_writes_shows_in_health_until_it_takes_them(cluster):
    redis = cluster.redis()
    node = cluster.node(redis.url)
    subscriber = node.subscribe("a")
    redis.call("CONFIG", "SET", "maxmemory", 1)
    assert refusal(node, "a", "refused") == "unavailable"
    wait_problem(node, "OOM")
    redis.call("SCRIPT", "FLUSH")
    redis.call("CONFIG", "SET", "maxmemory", 0)
    wait_healthy(node)
    assert received_so_far(node, subscriber, "a") == []


def test_flushing_the_scripts_of_redis_fails_no_publish_and_keeps_their_order(cluster):
    redis = cluster.redis()
    node = cluster.node(redis.url)
    subscriber = node.subscribe("a")
    sent = [str(number) for number in range(50)]
    for data in sent:
        redis.call("SCRIPT", "FLUSH")
        node.admin.send({"cmd": "publish", "topic": "a", "data": data})
    assert [node.admin.receive().get("error") for _ in sent] == [None] * len(sent)
    assert received_so_far(node, subscriber, "a") == sent

    # An idle node needs the script too, to fire finish_after timers.
    node.publish("a", "last", finish_after="200ms")
    redis.call("SCRIPT", "FLUSH")
    assert summarize(subscriber.rest()) == ["last", "end a abandoned"]


@pytest.mark.parametrize("wipe", [("FLUSHALL",), ("DEL", "sse-broker"), ("DEL", "sse-broker:meta")])
def test_a_wiped_redis_never_reuses_an_id_or_drops_an_event_without_a_gap(cluster, wipe):
    redis = cluster.redis()
    one, two = cluster.nodes(2, redis.url)
    cursor = two.publish("a", "seen")
    two.stop()
    missed = one.publish("a", "missed")
    redis.call(*wipe)
    later = [one.publish("a", "later") for _ in range(4)]
    assert len({cursor, missed, *later}) == 6

    wait_healthy(two.start())
    sequence = received_so_far(two, two.subscribe("a", last_event_id=cursor), "a")
    kept = ["missed"] if wipe[-1].endswith("meta") else []
    assert sequence == [*kept, "gap evicted?", *["later"] * 4]


def test_a_finish_timer_that_a_flush_erased_still_fires_once(cluster):
    redis = cluster.redis()
    one, two = cluster.nodes(2, redis.url)
    subscriber = two.subscribe("*")
    one.publish("a", "first", finish_after="1s")
    assert subscriber.data(1) == ["first"]
    redis.call("FLUSHALL")
    assert subscriber.until("broker.end").json() == {"topic": "a", "reason": "abandoned"}
    assert received_so_far(one, subscriber, "b") == []


def test_a_failover_that_loses_the_tail_gives_a_gap_on_every_node(cluster):
    master, replica = cluster.redis(), cluster.redis()
    one, two = cluster.nodes(2, master.url)
    live = one.subscribe("a")
    cursor = one.publish("a", "kept")
    replica.follow(master)
    assert two.subscribe("a", replay="all").data(1) == ["kept"]
    two.stop()
    detach(replica)
    lost = one.publish("a", "lost")

    fail_over_to(replica, master)
    wait_reconnected(one)
    assert one.publish("a", "after") not in (cursor, lost)
    assert summarize(live.take(4)) == ["kept", "lost", "gap evicted?", "after"]
    wait_healthy(two.start())
    for start in cursor, lost:
        resumed = two.subscribe("a", last_event_id=start)
        assert summarize(resumed.take(2)) == ["gap evicted?", "after"]


def test_a_node_that_saw_lost_events_causes_one_gap_on_the_other_nodes(cluster):
    master, replica = cluster.redis(), cluster.redis()
    writer = cluster.node(master.url)
    writer.publish("a", "kept")
    replica.follow(master)
    # The other node talks to the replica, so it has no way to see what the master goes on to lose.
    replica.call("REPLICAOF", "NO", "ONE")
    other = cluster.node(replica.url)
    subscriber = other.subscribe("a")
    writer.publish("a", "lost")
    assert received_so_far(other, subscriber, "a") == []

    writer.configure({"redis.url": replica.url})
    wait_healthy(writer.restart())
    assert received_so_far(other, subscriber, "a") == ["gap evicted?"]
    wait_healthy(writer.restart())
    assert received_so_far(other, subscriber, "a") == []


def test_resuming_from_a_lost_event_on_a_lagging_node_repeats_nothing(cluster):
    redis = cluster.redis("user cut on >secret ~* +@all")
    writer = cluster.node(redis.url)
    cut = cluster.node(redis.url, {"redis.user": "cut", "redis.password": "secret"})
    with cut.paused(cut.pid):
        redis.call("CLIENT", "KILL", "USER", "cut")
        writer.publish("a", "kept")
        redis.call("SAVE")
        lost = writer.publish("a", "lost")
        writer.stop()
        redis.kill()
        subscriber = cut.subscribe("a", last_event_id=lost)
        redis.start()
    wait_reconnected(cut)
    assert received_so_far(cut, subscriber, "a") == ["gap unknown_cursor"]


def test_with_replicas_an_acknowledged_event_survives_the_failover(cluster):
    master, replica = cluster.redis(), cluster.redis()
    node = cluster.node(master.url, {"redis.replicas": 1, "redis.timeout": "1s"}, ready=False)
    wait_problem(node, "0 replicas online")
    assert refusal(node, "a", "refused") == "unavailable"

    replica.follow(master)
    with replica.paused():
        for _ in range(2):  # Repeating it must not pass for a confirmation.
            assert refusal(node, "a", "unconfirmed", key="k") == "outcome_unknown"
    replica.wait_caught_up(master)
    node.publish("a", "safe")
    fail_over_to(replica, master)
    assert cluster.node(master.url).subscribe("a", replay="all").data(2) == ["unconfirmed", "safe"]


def test_nodes_follow_the_master_that_sentinel_promotes(cluster):
    master, replica = cluster.redis(), cluster.redis()
    replica.follow(master)
    sentinel = cluster.redis(f"sentinel monitor events 127.0.0.1 {master.port} 1",
                             "sentinel failover-timeout events 1000", "requirepass sesame",
                             sentinel=True)
    sentinels = [f"127.0.0.1:{reserve_port()}", f"127.0.0.1:{sentinel.port}"]
    one, two = cluster.nodes(2, "redis://events", {"redis.sentinels": sentinels,
                                                   "redis.sentinel_password": "sesame"})
    subscriber = two.subscribe("a")
    one.publish("a", "before")
    assert subscriber.data(1) == ["before"]  # A node that is behind at a failover reports a gap.
    replica.wait_caught_up(master)
    wait_until(lambda: "+slave" in (sentinel.folder / "log").read_text())

    master.kill()
    # Any earlier, a timeout this short could start a failover on a busy machine.
    with socket.create_connection(("127.0.0.1", sentinel.port)) as connection:
        connection.sendall(b"AUTH sesame\r\nSENTINEL SET events down-after-milliseconds 500\r\n")
        lines = LineReader(connection)
        assert [lines.line(), lines.line()] == ["+OK\r"] * 2
    for node in one, two:
        wait_reconnected(node)
    assert received_so_far(one, subscriber, "a") == []
    assert replica.call("ROLE")[0] == "master"


class GapRecordingSubscriber(ResumingSubscriber):
    """Records gaps instead of failing, for a run in which events are lost."""

    def on_gap(self, event):
        self.received.append((event.id, None))


def test_three_nodes_behind_haproxy_through_a_kill_a_restart_and_a_failover(cluster, folder):
    master, replica = cluster.redis(), cluster.redis()
    nodes = cluster.nodes(3, master.url)
    start = nodes[0].publish("a", "start")

    with balancer(folder, nodes) as front:
        publisher = Publisher(nodes[0], "admin", ["a", "a"], 1)
        subscribers = [GapRecordingSubscriber(front, "http/1.1", ["a"], seed) for seed in range(6)]
        for subscriber in subscribers:
            subscriber.cursor = start

        def wait_for_progress():
            goal = len(publisher.acknowledged) + 40
            wait_until(lambda: threads.check() and len(publisher.acknowledged) >= goal)
            last = publisher.acknowledged[-1].id
            wait_until(lambda: threads.check() and all(last in each.ids for each in subscribers))

        with ClientThreads([publisher, *subscribers]) as threads:
            wait_for_progress()
            assert all(node.stats()["streams"]["opened"] for node in nodes)
            nodes[1].kill()
            wait_for_progress()
            wait_healthy(nodes[1].start())
            wait_for_progress()
            assert not any(data is None for each in subscribers for _, data in each.received)

            master.save_and_stop()
            master.start()
            replica.follow(master)
            wait_for_progress()
            safe = len(publisher.acknowledged)
            replica.wait_caught_up(master)
            nodes[2].stop()
            detach(replica)
            wait_for_progress()
            fail_over_to(replica, master)
            wait_reconnected(nodes[0], 2)
            wait_healthy(nodes[2].start())
            wait_for_progress()

    data_of = {event.id: event.data for event in publisher.acknowledged}
    assert len(data_of) == len(publisher.acknowledged)
    order = list(data_of)
    for subscriber in subscribers:
        assert subscriber.ids[:safe] == order[:safe]
        place, after_gap = 0, False
        for event_id, data in subscriber.received:
            if data is None:
                after_gap = True
            elif event_id in data_of:  # Others were in flight when Redis was lost.
                assert data == data_of[event_id]
                assert order.index(event_id) == place or after_gap and order.index(event_id) > place
                place, after_gap = order.index(event_id) + 1, False
        assert any(data is None for _, data in subscriber.received)


def test_a_stop_does_not_wait_for_a_hung_redis(cluster):
    redis = cluster.redis()
    node = cluster.node(redis.url, {"redis.timeout": "1m", "liveness.drain_timeout": "200ms"})
    with redis.paused():
        client = node.connect_admin()
        client.send({"cmd": "publish", "topic": "a", "data": "x"})
        node.stats()
        node.stop()  # This fails after DEADLINE, which is less than redis.timeout.
