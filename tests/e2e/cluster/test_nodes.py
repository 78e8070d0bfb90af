"""Nodes that share a working Redis act as one broker."""

import random
import re
import time

import pytest

from support import holds_for, numbered, wait_until
from support.servers.cluster import FORMAT_2
from support.features.delivery import received_so_far, summarize
from support.features.health import wait_healthy
from support.features.refusals import refusal
from support.features.tokens import bearer, key_setting, mint

# A node gives up on a request that other nodes keep in conflict for redis.timeout.
RACING = {"redis.timeout": "20s"}


def test_every_node_gives_the_same_events_in_the_same_order_with_the_same_ids(cluster):
    nodes = cluster.nodes(3, cluster.redis().url)
    subscribers = [node.subscribe("*") for node in nodes]
    for n, node in enumerate(nodes):
        node.admin.send(*({"cmd": "publish", "topic": ["a", "b"], "data": f" {n}\n{i}", "event": "e"}
                          for i in range(200)))
    acknowledged = {node.admin.receive()["id"]: f" {n}\n{i}"
                    for n, node in enumerate(nodes) for i in range(200)}

    first, *others = [subscriber.take(600) for subscriber in subscribers]
    assert others == [first, first]
    assert {event.id: event.data for event in first} == acknowledged
    assert {event.type for event in first} == {"e"}
    assert [e.data for e in first if e.data.startswith(" 1")] == [f" 1\n{i}" for i in range(200)]
    assert nodes[0].stats()["redis"] == {"connected": True, "lag_events": 0, "lag_ms": 0,
                                         "reconnects": 0}


def test_a_node_logs_its_own_large_batches_as_other_nodes_do_without_reading_them(cluster):
    redis = cluster.redis("user own on >secret ~* +@all")
    one = cluster.node(redis.url, {"redis.user": "own", "redis.password": "secret"})
    two = cluster.node(redis.url)
    subscribers = [node.subscribe("a") for node in (one, two)]
    # The read that is already waiting may still return the first few entries.
    redis.call("ACL", "SETUSER", "own", "-xread")
    with one.paused(one.pid):
        one.admin.send(*({"cmd": "publish", "topic": "a", "data": data} for data in numbered(600)))
    acknowledged = [one.admin.receive()["id"] for _ in range(600)]

    for subscriber in subscribers:
        assert [(event.id, event.data) for event in subscriber.take(600)] == list(
            zip(acknowledged, numbered(600), strict=True))
    own, read = (node.admin.call("history", topic="a", limit=600)["events"] for node in (one, two))
    assert own == read and len(own) == 600


def test_a_node_logs_other_nodes_events_before_its_own_later_batches(cluster):
    redis = cluster.redis()
    one, two = cluster.nodes(2, redis.url)
    subscribers = [node.subscribe("a") for node in (one, two)]
    for turn in range(10):
        with one.paused(one.pid):
            two.admin.publish_all(("a", f"two {data}") for data in numbered(50, start=50 * turn))
            one.admin.send(*({"cmd": "publish", "topic": "a", "data": f"one {data}"}
                             for data in numbered(200, start=200 * turn)))
        assert all(one.admin.receive()["ok"] for _ in range(200))
    first, second = (subscriber.take(2500) for subscriber in subscribers)
    assert first == second
    for name, count in ("one", 2000), ("two", 500):
        assert [event.data[4:] for event in first if event.data[:3] == name] == numbered(count)


@pytest.mark.parametrize("in_flight, transactions", [(1, 2), (64, 1)])
def test_single_publishes_are_gathered_only_while_many_are_in_flight(cluster, in_flight, transactions):
    redis = cluster.redis()
    node = cluster.node(redis.url, {"redis.timeout": "10s"})
    publish = {"cmd": "publish", "topic": "a", "data": "x"}
    publisher = node.connect_admin()
    with redis.paused():
        for count in in_flight, 1, 1:
            publisher.send(*[publish] * count)
            for _ in range(10):  # Each takes a turn of the node's loop.
                node.admin.call("health")
    assert all(publisher.receive()["ok"] for _ in range(in_flight + 2))
    last_two = redis.call("XREVRANGE", "sse-broker", "+", "-", "COUNT", 2)
    # The entries of one transaction have the same time.
    assert len({fields[3] for _, fields in last_two}) == transactions


def test_an_event_of_the_largest_size_crosses_nodes(cluster):
    one, two = cluster.nodes(2, cluster.redis().url)
    subscriber = two.subscribe("big")
    data = "é" * (1 << 19)
    one.publish("big", data)
    assert subscriber.data(1) == [data]


def test_a_cursor_resumes_on_a_node_that_lags_or_has_just_joined(cluster):
    url = cluster.redis().url
    one, lagging = cluster.nodes(2, url)
    opening = one.subscribe("a").until("broker.open").id
    with lagging.paused(lagging.pid):
        ids = one.admin.publish_all(("a", data) for data in numbered(5))
        ahead = lagging.subscribe("a", last_event_id=ids[2])
    assert received_so_far(one, ahead, "a") == ["3", "4"]

    joined = cluster.node(url, ready=False)
    assert joined.subscribe("a", last_event_id=ids[3]).data(2) == ["4", "marker"]
    assert joined.subscribe("a", last_event_id=opening).data(5) == numbered(5)
    assert summarize(joined.subscribe("a", last_event_id="junk").take(1)) == ["gap unknown_cursor"]


def test_a_node_without_redis_reports_no_gap_until_it_has_caught_up(cluster):
    redis = cluster.redis("user cut off >secret ~* +@all")
    one = cluster.node(redis.url)
    cut = cluster.node(redis.url, {"redis.user": "cut", "redis.password": "secret"}, ready=False)
    ids = one.admin.publish_all(("a", data) for data in numbered(5))
    ahead = cut.subscribe("a", last_event_id=ids[2])
    future = ids[4] + "000"
    waiting = cut.subscribe("a", last_event_id=future)
    assert summarize(one.subscribe("a", last_event_id=future).take(1)) == ["gap unknown_cursor"]
    with pytest.raises(TimeoutError):
        ahead.take(1, timeout=0.3)

    redis.call("ACL", "SETUSER", "cut", "on")
    assert received_so_far(one, ahead, "a") == ["3", "4"]
    assert summarize(waiting.take(1)) == ["gap unknown_cursor"]


def test_a_key_publishes_once_even_when_two_nodes_race(cluster):
    nodes = cluster.nodes(2, cluster.redis().url, RACING)
    subscriber = nodes[0].subscribe("a")
    for node in nodes:
        node.admin.send(*({"cmd": "publish", "topic": "a", "data": data, "key": data}
                          for data in numbered(100)))
    one, two = ([node.admin.receive()["id"] for _ in range(100)] for node in nodes)
    assert one == two
    assert received_so_far(nodes[1], subscriber, "a") == numbered(100)
    assert refusal(nodes[1], "a", "other", key="7") == "key_conflict"


def test_a_new_node_honours_keys_and_finished_topics_that_were_trimmed(cluster):
    url = cluster.redis().url
    small = {"redis.max_events": 5}
    one = cluster.node(url, small)
    last = one.publish("answer", "last", key="k", final=True)
    end = one.admin.call("finish", topic="answer")["id"]
    one.admin.publish_all(("other", data) for data in numbered(20))

    two = cluster.node(url, small)
    assert two.publish("answer", "last", key="k", final=True) == last
    assert refusal(two, "answer", "changed", key="k") == "key_conflict"
    assert refusal(two, ["open", "answer"], "late") == "topic_finished"
    assert two.admin.call("finish", topic="answer")["id"] == end != last


def test_a_finished_topic_ends_streams_on_every_node(cluster):
    one, two = cluster.nodes(2, cluster.redis().url)
    subscriber = two.subscribe("a", "b")
    one.publish("a", "last", final=True)
    two.admin.call("finish", topic="b")
    assert summarize(subscriber.rest()) == ["last", "end a finished", "end b finished"]
    assert two.subscribe("a", "b").status == 204


def test_any_node_restarts_a_finish_timer_and_it_fires_once_if_the_first_node_dies(cluster):
    one, two, three = cluster.nodes(3, cluster.redis().url)
    subscriber = three.subscribe("*")
    one.publish("a", "first", finish_after="1s")
    restarted = time.monotonic()
    two.publish("a", "second", finish_after="1500ms")
    one.kill()
    assert summarize(subscriber.take(3)) == ["first", "second", "end a abandoned"]
    assert time.monotonic() - restarted >= 1.5
    assert received_so_far(two, subscriber, "b") == []


def test_revoke_reaches_every_node_even_one_that_joins_after_the_trimming(cluster):
    url = cluster.redis().url
    settings = {"auth.keys": [key_setting()], "redis.max_events": 5}
    one, two = cluster.nodes(2, url, settings)
    token = bearer(mint(["a"], sub="ann"))
    streams = [node.subscribe("a", headers=token) for node in (one, two)]
    assert one.admin.call("revoke", subject="ann")["closed"] == 1
    assert [stream.until("broker.bye").json()["reason"] for stream in streams] == ["revoked"] * 2

    one.admin.publish_all(("other", data) for data in numbered(20))
    for node in one, two, cluster.node(url, settings):
        wait_until(lambda: node.subscribe("a", headers=token).status == 401)
        assert node.subscribe("a", headers=bearer(mint(["a"], sub="bob"))).status == 200


def test_close_by_topic_or_subject_reaches_every_node_and_spares_the_rest(cluster):
    one, two = cluster.nodes(2, cluster.redis().url, {"auth.keys": [key_setting()]})
    by_topic, by_subject, spared = (two.subscribe(topic, token=mint(["*"], sub=subject))
                                    for topic, subject in [("a", "x"), ("b", "ann"), ("b", "x")])
    one.admin.call("close", topic="a")
    one.admin.call("close", subject="ann")
    for stream in by_topic, by_subject:
        assert stream.until("broker.bye").json()["reason"] == "closed_by_admin"
    assert received_so_far(one, spared, "b") == []


def test_a_node_that_fell_behind_the_trimming_reports_a_gap(cluster):
    redis = cluster.redis()
    one, two = cluster.nodes(2, redis.url, {"redis.max_events": 10})
    cursor = two.publish("a", "seen")
    two.stop()
    ids = [one.publish("a", data) for data in numbered(30)]
    assert redis.call("XLEN", "sse-broker") == 10

    wait_healthy(two.start())
    for start in cursor, ids[5]:
        resumed = two.subscribe("a", last_event_id=start)
        assert summarize(resumed.take(11)) == ["gap evicted?", *numbered(10, start=20)]
    assert two.subscribe("a", last_event_id=ids[19]).data(1) == ["20"]


def test_joining_and_leaving_keep_the_nodes_history_and_cursors(cluster, start_broker):
    url = cluster.redis().url
    other = cluster.node(url)
    node = start_broker({"workers": 1})
    alone = node.publish("a", "alone")
    other.publish("a", "before joining")

    node.configure({"redis.url": url})
    wait_healthy(node.restart())
    joined = node.publish("a", "joined")
    node.configure({"redis": None})
    node.restart().publish("a", "left")
    other.publish("a", "after leaving")
    assert node.subscribe("a", last_event_id=joined).data(1) == ["left"]

    node.configure({"redis.url": url})
    wait_healthy(node.restart())
    assert received_so_far(node, node.subscribe("a", last_event_id=alone), "a") == [
        "before joining", "joined", "left", "after leaving"]
    assert other.subscribe("a", replay="all").data(3) == ["before joining", "joined", "after leaving"]


def test_different_redis_streams_or_databases_make_separate_clusters(cluster):
    url = cluster.redis().url
    nodes = [cluster.node(url), cluster.node(url + "/3"), cluster.node(url, {"redis.stream": "x"})]
    for n, node in enumerate(nodes):
        node.publish("a", str(n))
    holds_for(0.2, lambda: [node.stats()["history"]["events"] for node in nodes] == [1, 1, 1])


def test_foreign_entries_in_the_redis_stream_reach_no_subscriber(cluster):
    redis = cluster.redis()
    node = cluster.node(redis.url)
    subscriber = node.subscribe("*")
    redis.call("XADD", "sse-broker", "*", "some", "thing")
    redis.call("XADD", "sse-broker", "*", "kind", "event", "time", int(time.time() * 1e6),
               "body", "junk")
    assert set(received_so_far(node, subscriber, "a")) == {"gap evicted?"}


def test_pipelined_publishes_keep_their_order_while_another_node_causes_conflicts(cluster):
    one, two = cluster.nodes(2, cluster.redis().url, RACING)
    subscriber = two.subscribe("a")
    for start in range(0, 2000, 100):
        one.admin.send(*({"cmd": "publish", "topic": "a", "data": data}
                         for data in numbered(100, start=start)))
        two.admin.send(*({"cmd": "publish", "topic": "a", "data": "other",
                          "finish_after": f"{3600 + start + n}s"} for n in range(10)))
        if start % 500 == 400:
            assert all(one.admin.receive()["ok"] for _ in range(500))
    assert all(two.admin.receive()["ok"] for _ in range(200))
    assert [data for data in subscriber.data(2200) if data != "other"] == numbered(2000)


def test_no_event_follows_an_end_that_another_node_races_it_with(cluster):
    one, two = cluster.nodes(2, cluster.redis().url, RACING)
    subscriber = two.subscribe("*")
    one.admin.send(*({"cmd": "publish", "topic": f"t{n}", "data": f"t{n}"} for n in range(300)))
    two.admin.send(*({"cmd": "finish", "topic": f"t{n}"} for n in reversed(range(300))))
    accepted = [one.admin.receive()["ok"] for _ in range(300)]
    assert all(two.admin.receive()["ok"] for _ in range(300))
    order = received_so_far(one, subscriber, "last")
    for n, was_accepted in enumerate(accepted):
        before_its_end = order[:order.index(f"end t{n} finished")]
        assert order.count(f"t{n}") == before_its_end.count(f"t{n}") == was_accepted


def test_a_batch_may_name_more_topics_than_lua_can_pass_to_a_call(cluster):
    one, two = cluster.nodes(2, cluster.redis().url, {"limits.selectors": 1000})
    two.publish("waiting", "x", finish_after="1h")
    with one.paused(one.pid):
        two.admin.call("finish", topic="9/999")
        one.admin.send(*({"cmd": "publish", "topic": [f"{n}/{i}" for i in range(1000)], "data": "x"}
                         for n in range(10)))
    assert [one.admin.receive()["ok"] for _ in range(10)] == [True] * 9 + [False]


def random_request(chance, serial):
    topic = f"g{chance.randrange(2)}/t{chance.randrange(4)}"
    timer = chance.choice([{}, {}, {"finish_after": "20ms"}, {"ttl": "30ms"}, {"final": True}])
    return chance.choices([
        {"cmd": "publish", "topic": topic, "data": f"<{serial}>", **timer},
        {"cmd": "finish", "topic": topic},
        {"cmd": "touch", "topic": topic, "finish_after": "10ms"},
        {"cmd": "delete", "topic": chance.choice([topic, topic[:3] + "*"])},
    ], weights=[12, 1, 1, 3])[0]


@pytest.mark.parametrize("seed", [1, 2])
def test_racing_nodes_leave_a_redis_stream_that_obeys_the_rules(cluster, seed):
    chance, redis = random.Random(seed), cluster.redis()
    redis.call("SET", "sse-broker:eraser", "")  # Nothing is erased while this lease lasts.
    nodes = cluster.nodes(3, redis.url, {**FORMAT_2, **RACING})
    accepted = [[] for _ in nodes]
    for turn in range(40):
        batches = [[random_request(chance, f"{n} {turn} {i}") for i in range(20)] for n in range(3)]
        for node, batch in zip(nodes, batches, strict=True):
            node.admin.send(*batch)
        for n, batch in enumerate(batches):
            for request in batch:
                reply = nodes[n].admin.receive()
                assert reply["ok"] or reply["error"]["code"] == "topic_finished"
                if reply["ok"] and "data" in request:
                    accepted[n].append(request["data"])

    finished, stored = set(), []
    for _, (_, kind, _, _, _, body) in redis.call("XRANGE", "sse-broker", "-", "+")[1:]:
        topic, event = re.search(r"g\d/(t\d|\*)", body)[0], re.search(r"<\d \d+ \d+>", body)
        if kind == "event" and not event and body[4] == "\7":
            finished = {each for each in finished if not each.startswith(topic.rstrip("*"))}
        elif kind != "event" or event:
            assert topic not in finished
            stored += [event[0]] if event else []
            finished |= set() if event else {topic}
    assert [[data for data in stored if data[1] == str(n)] for n in range(3)] == accepted
