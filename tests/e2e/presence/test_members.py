"""Who counts as a member on one node, and how that is seen."""

import time

import pytest

from support import AdminError, holds_for, wait_until
from support.clients.api import Api, verdict
from support.features.health import wait_degraded
from support.features.presence import PRESENCE, ROOM, changes, enter, members, token, wait_members
from support.features.tokens import mint, retry_with_later_expiry
from support.servers.web_server import WebServer

LONG_GRACE = {**PRESENCE, "presence.grace": "1h"}


@pytest.mark.config(PRESENCE)
@pytest.mark.parametrize("protocol", ["http/1.1", "h2"])
def test_a_watcher_gets_a_snapshot_and_then_joins_and_leaves(broker, protocol):
    info = {"name": "Ann\ndata: \"é\"", "price": 19.99}
    ann = enter(broker, "ann", info=info)
    wait_members(broker, {"ann": 1})
    watcher = enter(broker, "bob", presence=1, protocol=protocol)
    snapshot = watcher.until("broker.presence")
    assert snapshot.json() == {"topic": ROOM, "count": 2, "members": [
        {"subject": "ann", "info": info}, {"subject": "bob", "info": None}]}

    enter(broker, "c\nd", info=7)
    join = watcher.until("broker.join")
    assert join.json() == {"topic": ROOM, "subject": "c\nd", "info": 7}
    ann.close()
    leave = watcher.until("broker.leave")
    assert leave.json() == {"topic": ROOM, "subject": "ann", "info": info}
    assert snapshot.id is join.id is leave.id is None

    assert broker.admin.call("history", topic="*")["events"] == []
    event_id = broker.publish(ROOM, "hello")
    assert event_id.endswith("-1") and watcher.take(1)[0].id == event_id


@pytest.mark.config(PRESENCE)
def test_a_subject_leaves_with_its_last_tab_and_only_watchers_are_told(broker):
    plain, watcher = enter(broker, None), enter(broker, None, presence=1)
    assert changes(watcher, 1) == [("presence", [])]
    tabs = [enter(broker, "ann") for _ in range(4)]
    wait_members(broker, {"ann": 4})
    for tab in tabs[1:]:
        tab.close()
    holds_for(0.4, lambda: "ann" in members(broker))
    closed = time.monotonic()
    tabs[0].close()
    assert changes(watcher, 2) == [("join", "ann"), ("leave", "ann")]
    assert time.monotonic() - closed >= 0.19
    broker.publish(ROOM, "hello")
    assert plain.data(1) == ["hello"]


@pytest.mark.config(LONG_GRACE)
def test_a_renewed_token_does_not_flap_and_brings_its_info(broker):
    def join_and_expire(exp):
        first = broker.subscribe(ROOM, token=token("ann", "old", exp=exp))
        if first.status != 200:
            return False
        assert first.until("broker.bye").json() == {"reason": "token_expired"}
        return "ann" in members(broker)

    watcher = enter(broker, None, presence=1)
    assert changes(watcher, 1) == [("presence", [])]
    retry_with_later_expiry(join_and_expire)
    wait_members(broker, {"ann": 0})
    enter(broker, "ann", info="new")
    wait_members(broker, {"ann": 1})
    broker.reload({"presence.grace": "50ms"})
    enter(broker, "bob").close()
    assert changes(watcher, 3) == [("join", "ann"), ("join", "bob"), ("leave", "bob")]
    assert broker.admin.call("presence", topic=ROOM)["members"] == [
        {"subject": "ann", "streams": 1, "info": "new"}]


@pytest.mark.config({**PRESENCE, "workers": 1})
def test_the_members_of_a_killed_worker_leave_unless_they_come_back(broker):
    broker.reload({"presence.grace": "1h"})
    enter(broker, "ann"), enter(broker, "bob")
    wait_members(broker, {"ann": 1, "bob": 1})
    broker.kill_worker()
    wait_members(broker, {"ann": 0, "bob": 0})
    watcher = enter(broker, "ann", presence=1)
    assert changes(watcher, 1) == [("presence", ["ann", "bob"])]
    broker.reload({"presence.grace": "50ms"})
    assert changes(watcher, 1) == [("leave", "bob")]
    assert members(broker) == {"ann": 1}


@pytest.mark.config(PRESENCE)
def test_only_presence_topics_that_are_named_exactly_count(broker):
    enter(broker, "wild", "room/*")
    watcher = broker.subscribe("room/*", "news", ROOM, "room/2", token=token("ann"), presence=1)
    assert sorted((event.json()["topic"], event.json()["count"]) for event in watcher.take(2)) == [
        (ROOM, 1), ("room/2", 1)]
    quiet = enter(broker, "bob", presence=1, control="off")
    assert changes(watcher, 1) == [("join", "bob")]
    broker.publish(ROOM, "hello")
    assert quiet.data(1) == watcher.data(1) == ["hello"]
    reply = broker.admin.call("presence", topic="news")
    assert reply["members"] == [] and "presence.topics" in reply["warnings"][0]


@pytest.mark.config({**PRESENCE, "auth.public": ["room/*"]})
def test_seeing_presence_needs_a_grant_even_on_a_public_topic(broker):
    stranger = mint(["other"], sub="eve")
    assert broker.subscribe(ROOM).status == 200
    assert broker.subscribe(ROOM, presence=1).status == 401
    assert broker.subscribe(ROOM, presence=1, token="junk").status == 401
    assert broker.subscribe(ROOM, presence=1, token=stranger).status == 403
    assert broker.subscribe(ROOM, presence="yes", token=token("ann")).status == 400
    assert verdict(Api(broker).get("presence", topic=ROOM)) == (401, "unauthorized")
    assert verdict(Api(broker, stranger).get("presence", topic=ROOM)) == (403, "forbidden")

    broker.subscribe(ROOM, token=stranger)
    wait_members(broker, {"eve": 1})
    assert Api(broker, token("ann")).get("presence", topic=ROOM).json() == {
        "ok": True, "count": 1, "next": None,
        "members": [{"subject": "eve", "info": None, "streams": 1}]}


def test_a_session_cookie_makes_a_member_and_a_watcher(start_broker):
    answer = {"sub": "ann", "subscribe": ["room/*"], "expires_in": 60, "info": {"name": "Ann"}}
    with WebServer(lambda call: (200, answer)) as application:
        broker = start_broker({**PRESENCE, "auth.public": ["room/*"],
                               "auth.authorize_url": application.url})
        watcher = broker.subscribe(ROOM, presence=1, headers={"Cookie": "session=1"})
        assert watcher.until("broker.presence").json()["members"] == [
            {"subject": "ann", "info": {"name": "Ann"}}]
        assert Api(broker, headers={"Cookie": "session=1"}).get(
            "presence", topic=ROOM).json()["count"] == 1


@pytest.mark.config(PRESENCE)
def test_the_command_pages_by_subject_and_ssectl_shows_a_table(broker):
    streams = {name: enter(broker, name, info={"n": name}) for name in ("d", "b", "é", "a", "c")}
    wait_members(broker, dict.fromkeys(streams, 1))
    first = broker.admin.call("presence", topic=ROOM, limit=2)
    assert ([row["subject"] for row in first["members"]], first["count"]) == (["a", "b"], 5)
    streams["b"].close()
    wait_until(lambda: "b" not in members(broker))
    rest = broker.admin.call("presence", topic=ROOM, limit=3, after=first["next"])
    assert ([row["subject"] for row in rest["members"]], rest["next"]) == (["c", "d", "é"], None)

    lines = broker.ssectl("presence", ROOM, "--limit", "1", "--all").stdout.splitlines()
    assert [line.split() for line in lines[:2]] == [["SUBJECT", "STREAMS", "INFO"],
                                                    ["a", "1", '{"n":"a"}']]
    assert len(lines) == 5
    for fields, words in (({"topic": "room/*"}, "topic"), ({"topic": ROOM, "after": "!"}, "after")):
        with pytest.raises(AdminError, match=f"bad_request.*{words}"):
            broker.admin.call("presence", **fields)


@pytest.mark.config(PRESENCE)
def test_info_that_is_too_large_is_left_out_with_a_warning(broker):
    watcher = enter(broker, "ann", info="x" * 5000, presence=1)
    assert watcher.until("broker.presence").json()["members"] == [{"subject": "ann", "info": None}]
    wait_degraded(broker, "presence_info_too_large")


@pytest.mark.config(PRESENCE)
def test_presence_never_splits_an_event_that_is_sent_in_parts(broker):
    watcher = enter(broker, None, presence=1)
    assert changes(watcher, 1) == [("presence", [])]
    for number in range(8):
        broker.publish(ROOM, "x" * 900_000)
        enter(broker, f"user-{number}")
    events = watcher.take(16)
    assert [event.data for event in events if event.type == "message"] == ["x" * 900_000] * 8
    assert len({event.json()["subject"] for event in events if event.type == "broker.join"}) == 8


@pytest.mark.config({**PRESENCE, "auth.public": [ROOM]})
def test_a_refusal_on_a_public_topic_names_presence_as_its_cause(broker):
    for status, headers in (401, {}), (403, {"Authorization": "Bearer " + mint(sub="ann", sse={})}):
        response = broker.request("GET", f"/events?topic={ROOM}&presence=1", headers)
        assert response.status == status
        assert "presence=1" in response.json()["error"]["message"]
