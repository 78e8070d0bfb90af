"""The `streams`, `ended` and `close` commands: fields, filters and paging."""

import pytest

from support import Subscriber, end_reasons, wait_until
from support.features.tokens import key_setting, mint

WITH_TOKENS = pytest.mark.config({"auth.keys": [key_setting()], "auth.public": ["*"]})


def ids(rows):
    return [row["id"] for row in rows]


def open_many(broker, count, *topics):
    """Opens HTTP/2 streams, fifty on each connection."""
    subscribers = []
    for number in range(count):
        connection = subscribers[-1].connection if number % 50 else broker.connect("h2c")
        subscribers.append(Subscriber(connection, *topics))
    return subscribers


@WITH_TOKENS
def test_a_stream_is_described_in_full(broker):
    topic = 'a "quoted" \\ é'
    for protocol, name, tls in (("http/1.0", "http/1.0", False), ("https", "http/1.1", True),
                                ("h2c", "h2", False)):
        subscriber = broker.subscribe(topic, "b/*", protocol=protocol, token=mint(sub="<zoë>"))
        broker.publish(topic, "hello")
        subscriber.take(1)
        [row] = wait_until(lambda: [row for row in broker.streams(id=subscriber.stream_id)
                                    if row["events"]])
        assert row.items() >= {
            "state": "streaming", "protocol": name, "tls": tls, "subject": "<zoë>", "events": 1,
            "peer": "%s:%d" % subscriber.connection.socket.getsockname(), "behind": 0,
            "verdict": "ok", "cause": None}.items()
        assert sorted(row["topics"]) == [topic, "b/*"] and row["bytes"] > len("hello")
        assert row["worker"] in broker.worker_pids()
        assert [step["state"] for step in row["trail"]] == ["opening", "streaming"]
        assert row["age_ms"] == row["trail"][0]["ago_ms"]


@WITH_TOKENS
def test_filters_are_exact_and_combine_in_listings_and_in_close(broker):
    many = [f"topic/{number}" for number in range(100)]
    wide = broker.subscribe(*many, token=mint(sub="ann")).stream_id
    wild = broker.subscribe("topic/*", token=mint(sub="ann")).stream_id
    other = broker.subscribe("topic/9", token=mint(sub="anna")).stream_id
    anonymous = broker.subscribe("topic/990").stream_id
    cases = [({"topic": "topic/99"}, {wide}), ({"topic": "topic/9"}, {wide, other}),
             ({"topic": "topic/*"}, {wild}), ({"topic": "*"}, set()), ({"subject": ""}, set()),
             ({"subject": "ann"}, {wide, wild}), ({"subject": "ann", "topic": "topic/9"}, {wide}),
             ({"id": other}, {other}), ({"id": other, "subject": "ann"}, set()),
             ({"id": "junk"}, set()), ({"state": "blocked"}, set()),
             ({"state": "streaming", "subject": None}, {wide, wild, other, anonymous})]
    for filters, expected in cases:
        assert set(ids(broker.streams(**filters))) == expected, filters

    assert broker.admin.call("close", id=other, subject="ann")["closed"] == 0
    assert broker.admin.call("close", topic="topic/9", subject="ann")["closed"] == 1
    assert broker.end_reason(wide) == "closed_by_admin"
    assert [broker.admin.call("close", id=gone)["closed"] for gone in (wide, "junk")] == [0, 0]
    assert set(ids(broker.streams())) == {wild, other, anonymous}


def test_pages_hold_each_stream_once_while_others_come_and_go(broker):
    lasting = {subscriber.stream_id for subscriber in open_many(broker, 120, "stay")}
    first = broker.admin.call("streams")
    assert len(first["streams"]) == 100 and first["next"]
    assert broker.admin.call("streams", limit=120)["next"] is None

    listed, after = [], None
    while True:
        temporary = broker.subscribe("pass")
        page = broker.admin.call("streams", limit=7, after=after)
        temporary.close()
        listed += ids(page["streams"])
        if not (after := page["next"]):
            break
    assert len(listed) == len(set(listed)) and lasting <= set(listed)


def test_ended_is_newest_first_and_outlives_the_workers(broker):
    endings = []
    for number in range(12):
        subscriber = broker.subscribe(f"t{number % 2}")
        endings.insert(0, (subscriber.stream_id, ("client_closed", "client_reset")[number % 2]))
        (subscriber.close, subscriber.reset)[number % 2]()
        wait_until(lambda: broker.wait_listed("ended", subscriber.stream_id)["ended_ago_ms"] > 5)
    orphans = {broker.subscribe("orphan").stream_id for _ in range(4)}
    for pid in broker.worker_pids():
        broker.kill_worker(pid)
    broker.wait_live(0)
    latest = broker.subscribe("t0")
    latest_id = latest.stream_id
    latest.reset()
    counts = broker.wait_live(0)

    assert end_reasons(counts) == {"client_closed": 6, "client_reset": 7, "worker_died": 4}
    rows = broker.admin.listing("ended", limit=5)
    assert rows[0]["id"] == latest_id and set(ids(rows[1:5])) == orphans
    assert [(row["id"], row["reason"]) for row in rows[5:]] == endings
    assert {(row["state"], row["trail"][-1]["state"]) for row in rows} == {("complete", "complete")}
    assert set(ids(broker.admin.listing("ended", reason="worker_died"))) == orphans
    assert len(broker.admin.listing("ended", topic="t0", reason="client_closed")) == 6
    assert broker.admin.call("close", id=orphans.pop())["closed"] == 0
    wait_until(lambda: [worker["restarts"] for worker in broker.stats()["workers"]] == [1, 1])


@pytest.mark.config({"workers": 1})
def test_ended_keeps_the_last_thousand_when_slots_are_reused(broker):
    endpoint = broker.endpoint()
    for batch in range(25):
        clients = [endpoint.socket() for _ in range(100)]
        for client in clients:
            client.sendall(b"GET /events?topic=%d HTTP/1.0\r\n\r\n" % batch)
        broker.wait_live(100)
        endpoint.close_clients()
        broker.wait_live(0)
    batches = [int(row["topics"][0]) for row in broker.admin.listing("ended", limit=300)]
    assert batches[:1000] == [batch for batch in range(24, 14, -1) for _ in range(100)]
