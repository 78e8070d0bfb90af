"""Changes of presence.topics and presence.webhook_url in a running broker."""

import pytest

from support import AdminError
from support.features.presence import PRESENCE, ROOM, changes, enter, members, wait_members
from support.features.upgrades import upgrade

OFF = {**PRESENCE, "presence.topics": None, "auth.public": [ROOM]}


def assert_told_to_reconnect(stream):
    assert stream.until("broker.bye").json() == {"reason": "shutdown"}


@pytest.mark.parametrize("apply", [lambda broker: broker.reload(), upgrade],
                         ids=["reload", "upgrade"])
def test_only_the_streams_whose_presence_changes_reconnect(start_broker, apply):
    broker = start_broker(OFF)
    ann, anonymous_watcher = enter(broker, "ann"), broker.subscribe(ROOM, presence=1)
    unaffected = [broker.subscribe(ROOM), enter(broker, "bob", "room/*")]
    broker.configure({"presence.topics": ["room/*"]})
    apply(broker)
    assert_told_to_reconnect(ann)
    assert_told_to_reconnect(anonymous_watcher)
    assert broker.subscribe(ROOM, presence=1).status == 401
    ann = enter(broker, "ann", presence=1)
    assert changes(ann, 1) == [("presence", ["ann"])]

    writer = enter(broker, "cy", "doc/1")
    broker.configure({"presence.topics": ["doc/*", "room/*"]})
    apply(broker)
    assert_told_to_reconnect(writer)
    wait_members(broker, {"ann": 1})

    broker.configure({"presence.topics": ["doc/*"]})
    apply(broker)
    assert_told_to_reconnect(ann)
    wait_members(broker, {})
    broker.publish(ROOM, "still open")
    assert [stream.data(1) for stream in unaffected] == [["still open"]] * 2


def test_a_reload_turns_presence_on_in_a_cluster(cluster):
    nodes = cluster.nodes(2, cluster.redis().url, OFF)
    for node, subject in zip(nodes, ("ann", "bob")):
        node.reload({"presence.topics": ["room/*"]})
        enter(node, subject)
    for node in nodes:
        wait_members(node, {"ann": 1, "bob": 1})


def test_an_upgrade_turns_webhooks_on(receiver, start_broker):
    broker = start_broker(PRESENCE)
    enter(broker, "ann")
    with pytest.raises(AdminError, match="presence.webhook_url.*ssectl upgrade"):
        broker.reload(receiver.settings)
    upgrade(broker)
    assert receiver.wait("join ann") == ["occupied", "join ann"]
    assert members(broker) == {"ann": 1}
