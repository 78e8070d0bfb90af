"""The history command: pages, times, gaps and access."""

import datetime
import json
import random

import pytest

from support import wait_until
from support.clients.api import Api, grant, verdict
from support.features.delivery import SMALL_HISTORY
from support.features.tokens import key_setting

FILLER = "x" * 4000


def pages(broker, topic, **fields):
    result = [broker.admin.call("history", topic=topic, **fields)]
    while result[-1]["next"]:
        result.append(broker.admin.call("history", topic=topic, **{**fields, "after": result[-1]["next"]}))
    return result


def ids_in(found):
    return [event["id"] for page in found for event in page["events"]]


def gaps_in(found):
    return [page["gap"] for page in found]


def evict_everything_older(broker):
    first, *_ = broker.admin.publish_all([("filler", FILLER)] * 2000)
    wait_until(lambda: broker.admin.call("history", topic="filler", limit=1)["events"][0]["id"] != first)


def rfc3339(time_ms, hours=0):
    moment = datetime.datetime(1970, 1, 1, tzinfo=datetime.timezone.utc) + datetime.timedelta(milliseconds=time_ms)
    return moment.astimezone(datetime.timezone(datetime.timedelta(hours=hours))).isoformat()


def next_millisecond(broker):
    """Publishes until the time has changed, and returns a time that is after every earlier event."""
    def now():
        broker.publish("clock", "")
        return broker.admin.call("history", topic="clock", reverse=True, limit=1)["events"][0]["time_ms"]
    before = now()
    return wait_until(lambda: (later := now()) > before and later)


def test_an_event_is_given_as_a_subscriber_gets_it(broker):
    subscriber = broker.subscribe("a")
    for data, name in [("", None), ("one\r\ntwo\rthree\n", "event: x"), (' "é\0\u2028', None),
                       ("data: 1\nid: 2\n\n", "e"), ({"price": 19.99}, None)]:
        broker.publish(["b", "a"], data, event=name)
    broker.admin.call("finish", topic="a")
    [page] = pages(broker, "a")
    assert [(each["id"], each["topic"], each["event"], each["data"]) for each in page["events"]] == [
        (event.last_event_id, "a", event.type, event.data) for event in subscriber.take(5)]
    now_ms = datetime.datetime.now().timestamp() * 1000
    assert all(0 <= now_ms - each["time_ms"] < 60_000 for each in page["events"])
    assert pages(broker, "unknown") == [{"ok": True, "events": [], "next": None, "gap": False}]


def test_pages_agree_with_a_model_in_both_directions_and_after_a_kill(broker):
    chance = random.Random(1)
    names = [f"{a}/{b}" for a in "ab" for b in range(20)] + ["d/" * 10 + "x", "d/" * 9 + "e/x"]
    topics = [chance.sample(names, chance.choice([1, 1, 3])) for _ in range(3000)]
    ids = broker.admin.publish_all((each, "x") for each in topics)
    for _ in range(2):
        for selectors in (["*"], ["a/*"], ["a/1"], ["a/1", "a/*", "b/3", "a/1"], ["d/" * 10 + "*"]):
            expected = [each for each, own in zip(ids, topics) if any(
                name == selector or selector.endswith("*") and name.startswith(selector[:-1])
                for name in own for selector in selectors)]
            for limit in (37, 1000):
                forwards = pages(broker, selectors, limit=limit)
                assert ids_in(forwards) == expected and not any(gaps_in(forwards))
                assert len(forwards) == -(-len(expected) // limit)
                assert ids_in(pages(broker, selectors, limit=limit, reverse=True)) == expected[::-1]
        broker.kill()
        broker.start()
    assert len(broker.admin.call("history", topic="*")["events"]) == 100
    assert len(broker.admin.call("history", topic="*", limit=5000)["events"]) == 1000


def test_a_page_is_bounded_in_bytes_and_always_has_an_event(broker):
    ids = broker.admin.publish_all([("a", "x" * 300_000)] * 8 + [("a", "\1" * 2**20)] * 2)
    found = pages(broker, "a")
    assert [len(page["events"]) for page in found] == [4, 4, 1, 1] and ids_in(found) == ids
    over_http = Api(broker).get("history", topic="a", after=ids[-2]).json()
    assert over_http == found[-1]


@pytest.mark.config(SMALL_HISTORY)
def test_since_starts_at_a_time_and_ignores_losses_before_it(broker):
    broker.publish("a", "evicted")
    evict_everything_older(broker)
    earlier = broker.admin.publish_all([("a", "earlier")] * 5)
    time_ms = next_millisecond(broker)
    later = broker.admin.publish_all([("a", "later")] * 5)
    for since in (rfc3339(time_ms), rfc3339(time_ms, -5), rfc3339(time_ms).replace("+00:00", "Z")):
        for reverse in (False, True):
            found = pages(broker, "a", since=since, limit=2, reverse=reverse)
            assert ids_in(found) == later[::-1 if reverse else 1] and not any(gaps_in(found))
    found = pages(broker, "a", since="1900-01-01T00:00:00Z")
    assert (ids_in(found), gaps_in(found)) == (earlier + later, [True])
    found = pages(broker, "a", since="9999-01-01T00:00:00Z")
    assert (ids_in(found), gaps_in(found)) == ([], [False])


@pytest.mark.config(SMALL_HISTORY)
def test_only_the_page_that_reaches_evicted_events_has_a_gap(broker):
    lost = broker.admin.publish_all([("a", "lost")] * 2)
    evict_everything_older(broker)
    kept = broker.admin.publish_all([("a", "kept")] * 4)
    broker.publish("new", "x")
    for _ in range(2):
        assert ids_in(pages(broker, "a")) == kept
        assert gaps_in(pages(broker, "a", limit=2)) == [True, False]
        assert gaps_in(pages(broker, "a", limit=2, reverse=True)) == [False, True]
        assert gaps_in(pages(broker, "a", after=lost[0])) == [True]
        assert gaps_in(pages(broker, "a", after=lost[1])) == [False]
        assert gaps_in(pages(broker, "new")) == [False]
        broker.restart()


@pytest.mark.config(SMALL_HISTORY)
def test_paging_while_the_history_evicts_skips_nothing_without_a_gap(broker):
    after, expected, gaps = None, 0, 0
    publisher = broker.connect_admin()
    for round_number in range(30):
        count = 1500 if round_number % 10 == 9 else 100
        start = broker.stats()["events"]["published"]
        publisher.send(*({"cmd": "publish", "topic": f"t/{number}", "data": f"{number:04000}"}
                         for number in range(start, start + count)))
        page = broker.admin.call("history", topic="t/*", after=after, limit=150)
        for event in page["events"]:
            assert int(event["data"]) == expected or page["gap"] and int(event["data"]) > expected
            after, expected = event["id"], int(event["data"]) + 1
        gaps += page["gap"]
        assert all(publisher.receive()["ok"] for _ in range(count))
    assert 0 < gaps < 30


@pytest.mark.config({"history.classes": [
    {"topics": ["last/*"], "keep": "latest", "max_bytes": "4MiB"}, {"topics": ["few/*"], "max_events": 3}]})
def test_kept_and_trimmed_events(broker):
    quiet = broker.admin.publish_all([("last/quiet", "x")] * 2)
    broker.admin.publish_all([("last/busy", FILLER)] * 3000)
    wait_until(lambda: ids_in(pages(broker, "last/quiet")) == quiet[1:])
    assert gaps_in(pages(broker, "last/quiet")) == [True]

    few = broker.admin.publish_all([("few/a", "x")] * 10)
    for fields, gap in [({}, False), ({"after": few[0]}, True), ({"after": few[6]}, False)]:
        found = pages(broker, "few/a", **fields)
        assert (ids_in(found), gaps_in(found)) == (few[-3:], [gap])


def test_a_cursor_from_another_history_gives_a_gap(broker):
    event_id = broker.publish("a", "x")
    found = pages(broker, "a", after="abc-1")
    assert (ids_in(found), gaps_in(found)) == ([event_id], [True])


@pytest.mark.parametrize("fields, words", [
    ({"topic": ""}, "is empty"), ({"topic": []}, "one or more"), ({"topic": ["a"] * 999}, "limits.selectors"),
    ({"after": "junk"}, '"after"'), ({"after": "abc-1", "reverse": True}, "not the id"),
    ({"reverse": "yes"}, "true or false"), ({"limit": 0}, '"limit"'), ({"since": 5}, '"since"'),
    *(({"since": since}, "2026-01-31T09:00:00Z") for since in (
        "", "2026-01-31", "2026-01-31T09:00:00", "2026-02-30T09:00:00Z", "2026-00-10T09:00:00Z",
        "2026-01-31T24:00:00Z", "2026-01-31T09:00:00.Z", "2026-01-31T09:00:00Zx"))])
def test_a_bad_field_is_named(broker, fields, words):
    error = broker.admin.request("history", **{"topic": "a", **fields})["error"]
    assert error["code"] == "bad_request" and words in error["message"]


@pytest.mark.config({**SMALL_HISTORY, "auth.keys": [key_setting()], "auth.public": ["public/*"]})
def test_over_http_a_reader_sees_only_what_it_could_subscribe_to(broker):
    broker.publish("org/2/secret", "evicted")
    evict_everything_older(broker)
    shared = broker.publish(["org/2/secret", "org/1/a", "public/a"], "shared")
    broker.publish("org/2/secret", "hidden")
    reader = Api(broker, grant(subscribe=["org/1/*"]))
    for api, selectors, topic in [(reader, ["org/1/*"], "org/1/a"), (Api(broker), ["public/*"], "public/a"),
                                  (reader, ["public/a", "org/1/b"], "public/a"),
                                  (Api(broker, "stale"), ["public/a"], "public/a")]:
        reply = api.get("history", topic=selectors, limit=1, reverse=0).json()
        assert [(event["id"], event["topic"]) for event in reply["events"]] == [(shared, topic)]
        assert (reply["next"], reply["gap"]) == (None, False) and "secret" not in str(reply)

    for command in ("history", "topic"):
        known, unknown = (reader.get(command, topic=f"org/2/{name}") for name in ("secret", "absent"))
        assert known.status == 403 and known.body.replace(b"secret", b"absent") == unknown.body
        assert verdict(Api(broker).get(command, topic="org/1/a")) == (401, "unauthorized")
        assert "JWT" in Api(broker, "stale").get(command, topic="org/1/a").json()["error"]["message"]
        assert Api(broker, grant(["*"])).get(command, topic="org/1/a").status == 403
    publisher = Api(broker, grant(publish=["org/1/*"]))
    assert [publisher.get(each, topic="org/1/a").status for each in ("topic", "history")] == [200, 403]


def test_a_page_continues_on_another_node(cluster):
    nodes = cluster.nodes(2, cluster.redis().url)
    ids = [nodes[number % 2].publish("a", str(number)) for number in range(10)]
    for node in nodes:
        wait_until(lambda: node.admin.call("topic", topic="a")["last_id"] == ids[-1])
    first = nodes[0].admin.call("history", topic="a", limit=4)
    rest = Api(nodes[1]).get("history", topic="a", after=first["next"]).json()
    assert ids_in([first, rest]) == ids and gaps_in([first, rest]) == [False, False]


@pytest.mark.config(SMALL_HISTORY)
def test_ssectl_prints_every_page_as_text_and_reports_a_gap(broker):
    broker.publish("a", "evicted")
    evict_everything_older(broker)
    ids = broker.admin.publish_all([("a", "x")] * 1200 + [("b", "red \x1b[31m\nline")])
    result = broker.ssectl("history", "a", "b")
    titles, *rows = (line.split(None, 4) for line in result.stdout.splitlines())
    assert titles == ["TIME", "ID", "TOPIC", "EVENT", "DATA"] and [row[1] for row in rows] == ids
    assert "\x1b" not in result.stdout and "gap" in result.stderr and result.returncode == 0
    newest = broker.ssectl("--json", "history", "*", "--since", rows[-1][0], "--reverse", "--limit", "1")
    assert ids_in([json.loads(newest.stdout)]) == ids[-1:]
