"""A durable stream is the same stream on every node."""

import concurrent.futures

import pytest

from support import wait_until
from support.servers.cluster import FORMAT_2, wait_reconnected
from support.features.durable import DURABLE, DurableStream, offset_of, producer
from support.features.health import wait_degraded
from support.features.refusals import refusal

SETTINGS = {**DURABLE, **FORMAT_2, "history.erase_within": "1s"}


@pytest.fixture
def redis(cluster):
    return cluster.redis()


@pytest.fixture
def nodes(cluster, redis):
    return [cluster.node(redis.url, SETTINGS, open_publish=True) for _ in range(2)]


def on_each(nodes, function):
    with concurrent.futures.ThreadPoolExecutor() as pool:
        return list(pool.map(function, nodes))


def test_requests_that_race_through_two_nodes_take_effect_once(nodes):
    stream = DurableStream(nodes[0], "a")
    assert sorted(on_each(nodes, lambda node: stream.at(node).status("PUT"))) == [200, 201]
    reader = stream.at(nodes[1]).follow()
    for n in range(20):
        answers = on_each(nodes, lambda node: stream.at(node).request("POST", f"{n};", producer("p", n)))
        assert sorted(answer.status for answer in answers) == [200, 204]
        assert offset_of(answers[0]) == offset_of(answers[1])
    expected = "".join(f"{n};" for n in range(20)).encode()
    assert reader.until(offset_of(answers[0])) == expected

    offsets = on_each(nodes, lambda node: [stream.at(node).append("x") for _ in range(30)])
    assert len({*offsets[0], *offsets[1]}) == 60
    assert reader.until(max(offsets[0] + offsets[1])) == expected + b"x" * 60


def test_a_node_that_is_behind_neither_denies_an_offset_nor_decides_on_old_state(nodes):
    stream = DurableStream(nodes[0], "a")
    with nodes[1].paused(nodes[1].pid):
        offset = stream.create().append("one", producer("p", 0))
        stream.close("two")
        poll = stream.at(nodes[1]).start_poll(offset)
    assert poll.response().read_all().body == b"two"
    assert stream.at(nodes[1]).status("POST", "x") == 409
    assert refusal(nodes[1], "a", "x") == "conflict"


def test_forks_deletion_and_expiry_reach_every_node(nodes, redis):
    source = DurableStream(nodes[0], "u/source").create("kept;")
    fork = source.at(nodes[1]).fork("u/fork")
    source.at(nodes[1]).fork("u/expiring", {"Stream-TTL": "1"})
    source.append("secret", producer("secret", 0))
    source.close(headers=producer("secret", 1))
    source.delete()
    assert fork.at(nodes[0]).read() == b"kept;"
    fork.delete()
    # The source keeps its name until the other fork has expired.
    wait_until(lambda: [source.at(node).status() for node in nodes] == [404, 404])
    wait_until(lambda: "secret" not in str(redis.call("XRANGE", "sse-broker", "-", "+")))

    source.create("again").append("x", producer("p", 0))
    nodes[1].admin.call("delete", topic="u/*")
    assert source.status("POST", "x") == 404
    assert source.create().status("POST", "x", producer("p", 0)) == 200
    nodes[1].admin.call("delete", topic="u/*")
    assert nodes[0].publish("u/source", "an ordinary topic")


def test_the_logs_keep_a_stream_when_redis_loses_everything(nodes, redis):
    stream = DurableStream(nodes[0], "a").create()
    first = stream.append("one", producer("p", 0))
    assert stream.at(nodes[1]).read(first) == b""
    redis.kill()
    redis.start()
    for node in nodes:
        wait_reconnected(node)
    assert stream.at(nodes[1]).status("POST", "one", producer("p", 0)) == 204
    stream.at(nodes[1]).append("two", producer("p", 1))
    stream.append("three")
    assert stream.read() == b"onetwothree"


def test_a_node_that_missed_records_refuses_to_append(cluster, redis):
    ahead, behind = (cluster.node(redis.url, {**SETTINGS, "redis.max_events": 5}, open_publish=True)
                     for _ in range(2))
    stream = DurableStream(behind, "a").create("one")
    behind.stop()
    stream.at(ahead).append("missed")
    for _ in range(10):
        last = ahead.publish("other", "x")
    behind.start()
    wait_until(lambda: behind.admin.call("topic", topic="other")["last_id"] == last)
    assert stream.status("POST", "x") == 503
    stream.at(ahead).append("three")
    wait_until(lambda: stream.status(offset=offset_of(stream.request("GET"))) == 410)


def test_a_node_that_missed_records_leaves_their_producers_to_other_nodes(cluster, redis):
    ahead, behind = (cluster.node(redis.url, {**SETTINGS, "redis.max_events": 5}, open_publish=True)
                     for _ in range(2))
    stream, whole = (DurableStream(behind, name).create("0") for name in ("a", "whole"))
    stream.append("1", producer("known", 0))
    behind.stop()
    missed = [producer("known", 1), producer("new", 0), producer("restarted", 0, epoch=1)]
    for headers in missed:
        stream.at(ahead).append("2", headers)
    for _ in range(10):
        ahead.publish("other", "x")
    offset = stream.at(ahead).append("3")
    behind.start()
    wait_until(lambda: stream.head()["stream-next-offset"] == offset)

    for headers in [*missed, producer("restarted", 0)]:
        response = stream.request("POST", "2", headers)
        assert response.status == 503 and b"another node" in response.body
    assert [stream.at(ahead).status("POST", "2", headers) for headers in missed] == [204] * 3
    stream.append("4")
    wait_until(lambda: stream.at(ahead).read() == b"0122234")

    assert whole.status("POST", "x", producer("new", 0)) == 200
    assert whole.fork("fork").status("POST", "x", producer("new", 0)) == 200
    stream.delete()
    assert stream.create("0").status("POST", "x", producer("new", 0)) == 200


def test_streams_wait_for_redis_format_2(cluster, redis):
    node = cluster.node(redis.url, DURABLE, open_publish=True)
    response = DurableStream(node, "a").request("PUT")
    assert response.status == 400 and b"redis.format" in response.body


def test_a_wildcard_releases_the_sources_of_forks_that_this_node_has_not_read_yet(nodes):
    admin = nodes[1].admin
    admin.call("health")
    with nodes[1].paused(nodes[1].pid):
        admin.send({"cmd": "delete", "topic": "forks/*"})
        sources = [DurableStream(nodes[0], name).create("x") for name in "abc"]
        for number, source in enumerate(sources * 2):
            source.fork(f"forks/{number}")
        sources[2].fork("outside")
        for source in sources:
            source.delete()
    assert admin.receive()["deleted"] == 6
    for node in nodes:
        wait_until(lambda: [source.at(node).status() for source in sources] == [404, 404, 410])


def test_a_node_that_missed_records_does_not_say_that_a_stream_is_absent(cluster, redis):
    settings = {**SETTINGS, "redis.max_events": 5}
    first = cluster.node(redis.url, settings, open_publish=True)
    stream = DurableStream(first, "a").create("one")
    for _ in range(10):
        first.publish("other", "x")
    late = cluster.node(redis.url, settings, ready=False, open_publish=True)
    wait_degraded(late, "lacks_kept_events")
    for method, body in ("GET", None), ("POST", "two"):
        response = stream.at(late).request(method, body)
        assert response.status == 503 and b"another node" in response.body
    assert DurableStream(first, "never").status() == 404

    (late.history_dir / "lacks-kept-events").unlink()
    late.reload()
    assert DurableStream(late, "never").status() == 404


def test_a_node_that_missed_a_streams_last_records_does_not_refuse_their_offsets(cluster, redis):
    settings = {**SETTINGS, "redis.max_events": 5}
    first, late = (cluster.node(redis.url, settings, open_publish=True) for _ in range(2))
    stream = DurableStream(first, "a").create("one")
    assert stream.at(late).status() == 200
    late.stop()
    offset = offset_of(stream.request("POST", "two"))
    for _ in range(10):
        first.publish("other", "x")
    late.start()
    wait_degraded(late, "lacks_kept_events")
    response = stream.at(late).request("GET", offset=offset)
    assert response.status == 503 and b"another node" in response.body
