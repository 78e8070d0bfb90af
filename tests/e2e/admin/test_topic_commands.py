"""topic, touch, delete, and publish with first and ttl, on a single node and on a cluster."""

import pytest

from support import holds_for, wait_until
from support.clients.api import Api, grant
from support.features.health import wait_healthy
from support.features.tokens import key_setting

UNKNOWN = {"ok": True, "state": "unknown", "events": 0, "bytes": 0, "last_id": None, "subscribers": 0}
SETTINGS = {"history.max_bytes": "4MiB", "auth.keys": [key_setting()], "auth.public": ["*"]}


@pytest.fixture(params=["single", "cluster"])
def nodes(request, start_broker):
    """The node to write to, and the node to read from."""
    if request.param == "single":
        return [start_broker(SETTINGS)] * 2
    cluster = request.getfixturevalue("cluster")
    return cluster.nodes(2, cluster.redis().url, {**SETTINGS, "redis.format": 2})


def topic(node, name):
    return node.admin.call("topic", topic=name)


def wait_topic(node, name, **expected):
    return wait_until(lambda: expected.items() <= (row := topic(node, name)).items() and row,
                      f"{name} to have {expected}")


def history(node, selector):
    reply = node.admin.call("history", topic=selector)
    return [(event["topic"], event["data"]) for event in reply["events"]], reply["gap"]


def test_topic_follows_a_topic_through_its_life(nodes):
    writer, reader = nodes
    assert topic(reader, "a/1") == UNKNOWN
    for selectors in (["a/1"], ["a/*", "a/1"], ["a/2"]):
        assert reader.subscribe(*selectors).stream_id
    *_, last_id = writer.admin.publish_all([("a/1", "x" * 500)] * 3)
    row = wait_topic(reader, "a/1", state="open", events=3, last_id=last_id, subscribers=2)
    assert 1500 < row["bytes"] < 2000
    writer.admin.call("finish", topic="a/1")
    wait_topic(reader, "a/1", state="finished", events=3, last_id=last_id)
    wait_healthy(reader.restart())
    assert topic(reader, "a/1") == {**row, "state": "finished", "subscribers": 0}
    assert writer.admin.call("delete", topic="a/1")["deleted"] == 1
    wait_topic(reader, "a/1", **UNKNOWN)
    assert "wildcard" in reader.admin.request("topic", topic="a/*")["error"]["message"]


def test_a_topic_is_still_known_when_its_events_are_evicted(nodes):
    writer, reader = nodes
    last_id = writer.publish("a", "x")
    writer.admin.publish_all((f"many/{number}", "x" * 800) for number in range(8000))
    wait_topic(reader, "a", state="open", events=0, bytes=0, last_id=last_id)
    writer.publish("new", "x", first=True)
    wait_topic(reader, "new", events=1)
    assert history(reader, "a") == ([], True) and history(reader, "new") == ([("new", "x")], False)
    assert writer.admin.call("delete", topic=["a", "many/*"])["deleted"] == 8001


def test_delete_hides_events_for_good_and_frees_the_names(nodes):
    writer, reader = nodes
    writer.admin.publish_all((f"user/1/{number}", "old") for number in range(2000))
    writer.publish(["user/1/0", "audit"], "shared")
    writer.admin.call("finish", topic="user/1/1")
    writer.admin.publish_all([("user/10/a", "other"), ("exact", "old")])
    api = Api(writer, grant(["user/1/*", "exact", "absent"]))
    assert api.post("delete", topic=["user/1/*", "exact", "absent"]).json() == {"ok": True, "deleted": 2001}
    assert history(writer, "user/1/*") == ([], False)
    assert api.post("delete", topic="user/1/*").json()["deleted"] == 0
    last_id = writer.publish("user/1/1", "new")
    for _ in range(2):
        wait_topic(reader, "user/1/1", state="open", events=1, last_id=last_id)
        assert history(reader, "*") == (
            [("audit", "shared"), ("user/10/a", "other"), ("user/1/1", "new")], False)
        assert [row["topic"] for row in reader.admin.listing("topics")] == ["audit", "user/1/1", "user/10/a"]
        reader.kill()
        wait_healthy(reader.start())


def test_touch_creates_a_topic_and_keeps_it_open_without_an_event(nodes):
    writer, reader = nodes
    assert writer.admin.call("touch", topic="a") == {"ok": True}
    assert topic(writer, "a") == UNKNOWN
    subscriber = reader.subscribe("a")
    writer.admin.call("touch", topic="a", finish_after="1h")
    wait_topic(reader, "a", state="open", events=0, last_id=None)
    writer.admin.call("touch", topic="a", finish_after="1500ms")
    holds_for(2, lambda: writer.admin.call("touch", topic="a"))
    assert topic(writer, "a")["state"] == "open"
    assert subscriber.take(1)[0].json() == {"topic": "a", "reason": "abandoned"}
    assert topic(reader, "a")["state"] == "abandoned"


def test_the_touch_that_creates_a_topic_gives_it_its_ttl(nodes):
    writer, reader = nodes
    subscriber = reader.subscribe("*", deleted="event")
    # In one write, so that the ttl cannot run out between the two.
    writer.admin.send({"cmd": "touch", "topic": "a", "finish_after": "1h", "ttl": "500ms", "first": True},
                      {"cmd": "publish", "topic": "a", "data": "x", "final": True})
    assert writer.admin.receive()["ok"] and writer.admin.receive()["ok"]
    assert subscriber.until("broker.deleted").json() == {"topic": "a"}
    subscriber.close()
    wait_topic(writer, "a", **UNKNOWN)
    wait_topic(reader, "a", **UNKNOWN)


def test_ttl_deletes_a_silent_topic_even_across_a_restart(nodes):
    writer, reader = nodes
    writer.publish("stays", "x")
    writer.publish("stays", "x", ttl="1ms")  # It counts only on the event that creates the topic.
    writer.publish("goes", "x", ttl="1s")
    assert topic(writer, "goes")["events"] == 1
    wait_healthy(writer.restart())
    # A reader that has not yet read the topic would also call it unknown.
    wait_topic(reader, "stays", last_id=writer.publish("stays", "x"))
    wait_topic(reader, "goes", **UNKNOWN)
    assert history(reader, "*") == ([("stays", "x")] * 3, False)


@pytest.mark.config({"admin.publish_socket": "publish.sock"})
def test_the_publish_socket_takes_touch_but_neither_reads_nor_deletes(broker):
    client = broker.connect_admin(broker.folder / "publish.sock")
    client.call("touch", topic="a", finish_after="1h")
    for command in ("delete", "topic", "history"):
        assert client.request(command, topic="a")["error"]["code"] == "forbidden"


def test_the_commands_in_ssectl(broker):
    def output(*arguments):
        result = broker.ssectl(*arguments)
        assert result.returncode == 0, result.stderr
        return dict(line.split() for line in result.stdout.splitlines())

    last_id = broker.ssectl("publish", "a/1", "x", "--first").stdout.strip()
    assert output("touch", "a/2", "a/3", "--finish-after", "1h") == {}
    assert output("topic", "a/1") == {"state": "open", "events": "1", "last_id": last_id,
                                      "bytes": str(topic(broker, "a/1")["bytes"]), "subscribers": "0"}
    assert output("delete", "a/*") == {"deleted": "3"}
    assert broker.ssectl("publish", "b", "--lines", "--ttl", "100ms", input="x\n").returncode == 0
    wait_topic(broker, "b", **UNKNOWN)
    assert broker.ssectl("delete").returncode == 2
