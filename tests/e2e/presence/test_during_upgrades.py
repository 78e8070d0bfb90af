"""Presence while the master is replaced in place."""

from support import holds_for
from support.features.presence import PRESENCE, ROOM, changes, enter, members, wait_members
from support.features.upgrades import upgrade

NO_GRACE = {"presence.grace": "0s"}


def test_an_upgrade_makes_nobody_leave_or_join(receiver, start_broker):
    broker = start_broker({**receiver.settings, **NO_GRACE})
    ann = enter(broker, "ann")
    receiver.wait("join ann")
    watcher = enter(broker, "bob", presence=1)
    assert changes(watcher, 1) == [("presence", ["ann", "bob"])]
    receiver.wait("join bob")

    upgrade(broker)
    assert changes(watcher, 1) == [("presence", ["ann", "bob"])]
    enter(broker, "cy")
    assert changes(watcher, 1) == [("join", "cy")]
    ann.close()
    assert changes(watcher, 1) == [("leave", "ann")]
    receiver.wait("leave ann")
    # A webhook that was in flight comes again, with its id.
    by_id = dict(zip((webhook_id for _, webhook_id in receiver.attempts), receiver.summary()))
    assert list(by_id.values())[:4] == ["occupied", "join ann", "join bob", "join cy"]


def test_the_other_nodes_count_an_upgraded_node_once(cluster):
    upgraded, other = cluster.nodes(2, cluster.redis().url, {**PRESENCE, **NO_GRACE})
    ann = enter(upgraded, "ann")
    enter(other, "bob")
    for node in upgraded, other:
        wait_members(node, {"ann": 1, "bob": 1})
    near, far = enter(upgraded, None, presence=1), enter(other, None, presence=1)
    assert changes(near, 1) == changes(far, 1) == [("presence", ["ann", "bob"])]

    upgrade(upgraded)
    assert changes(near, 1) == [("presence", ["ann", "bob"])]
    holds_for(0.3, lambda: members(other) == {"ann": 1, "bob": 1})
    ann.close()
    assert changes(near, 1) == changes(far, 1) == [("leave", "ann")]


def test_a_member_in_its_grace_period_stays_through_an_upgrade(start_broker):
    broker = start_broker({**PRESENCE, "presence.grace": "1h"})
    for subject in "returns", "departs":
        enter(broker, subject, info=subject).close()
    wait_members(broker, {"returns": 0, "departs": 0})
    watcher = enter(broker, None, presence=1)
    assert changes(watcher, 1) == [("presence", ["departs", "returns"])]

    upgrade(broker)
    assert members(broker) == {"returns": 0, "departs": 0}
    assert changes(watcher, 1) == [("presence", ["departs", "returns"])]
    enter(broker, "returns")
    wait_members(broker, {"returns": 1, "departs": 0})
    broker.reload(NO_GRACE)
    assert watcher.until("broker.leave").json() == {
        "topic": ROOM, "subject": "departs", "info": "departs"}
    wait_members(broker, {"returns": 1})
