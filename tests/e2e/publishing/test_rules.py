"""One table of cases for the publish rules, run against a single node and a cluster."""

from dataclasses import dataclass

import pytest

from support.servers.cluster import FORMAT_2
from support.features.delivery import summarize
from support.features.refusals import refusal


def step(cmd, topics, answer, **fields):
    return {"cmd": cmd, "topic": topics.split(), **fields}, answer


def publish(topics, data, answer=None, **fields):
    return step("publish", topics, answer or f"id of {data}", data=data, **fields)


def finish(topics, answer):
    return step("finish", topics, answer)


def touch(topics, answer="ok", **fields):
    return step("touch", topics, answer, **fields)


def delete(topics, count):
    return step("delete", topics, f"deleted {count}")


@dataclass
class Case:
    """An answer is an error code, "ok", "deleted N", or "id of LABEL". Answers with the same label
    must have the same id, and others different ones. A label that is an entry of `replay` names that
    entry. `timers` is what a live stream gets after the steps."""

    steps: list
    replay: list
    timers: tuple = ()


# A case must have sent all its steps before a timer of SOON fires.
SOON, LATER = "1500ms", "1700ms"
CASES = {
    "a key publishes once": Case(
        [publish("a", "1", key="k"), publish("a", "1", key="k"), publish("a", "2", key="l")],
        ["1", "2"]),
    "a key with other content is refused": Case(
        [publish("a", "1", key="k"),
         publish("a", "2", "key_conflict", key="k"),
         publish("b", "1", "key_conflict", key="k"),
         publish("a", "1", "key_conflict", key="k", final=True),
         publish("a", "1", "key_conflict", key="k", ttl="1h"),
         publish("a", "1", "key_conflict", key="k", first=True)],
        ["1"]),
    "a repeated final event is no error": Case(
        [publish("a", "1", key="k", final=True), publish("a", "1", key="k", final=True),
         publish("a", "2", "topic_finished")],
        ["1", "end a finished"]),
    "a refused event does not use up its key": Case(
        [finish("a", "id of end a finished"), publish("a", "1", "topic_finished", key="k"),
         publish("b", "2", key="k")],
        ["end a finished", "2"]),
    "one finished topic refuses the whole event": Case(
        [finish("b", "id of end b finished"), publish("a b", "1", "topic_finished"),
         publish("a", "2")],
        ["end b finished", "2"]),
    "final ends each topic once": Case(
        [publish("a b a", "1", final=True), finish("a", "id of end a finished")],
        ["1", "end a finished", "end b finished"]),
    "finish answers with the last new end": Case(
        [finish("b", "id of end b finished"), finish("a b", "id of end a finished"),
         finish("a b", "id of end b finished"), finish("b a", "id of end a finished")],
        ["end b finished", "end a finished"]),
    "delete counts topics, and hides their events": Case(
        [publish("a", "1"), publish("p/1", "2"), publish("p/2", "3"), publish("b", "4"),
         delete("a p/* unknown", 3), delete("a", 0)],
        ["4"]),
    "an event stays readable under its other topic": Case(
        [publish("a b", "1"), delete("a", 1)], ["1"]),
    "a deleted topic starts again": Case(
        [publish("a", "1", final=True), delete("a", 1), publish("a", "2"),
         finish("a", "id of end a finished")],
        ["2", "end a finished"]),
    "a topic under a deleted wildcard starts again": Case(
        [publish("p/a", "1", final=True), finish("p/b", "id of old end"), delete("p/*", 2),
         publish("p/a", "2"), publish("p/a", "3"), finish("p/b", "id of end p/b finished")],
        ["2", "3", "end p/b finished"]),
    "a deleted event's key is free": Case(
        [publish("a", "1", "id of old 1", key="k"), publish("p/b", "2", key="l"), delete("a p/*", 2),
         publish("a", "1", key="k"), publish("a", "1", key="k"), publish("p/b", "3", key="l")],
        ["1", "3"]),
    "touch adds no event": Case(
        [touch("unknown"), publish("a", "1"), touch("a"), finish("a", "id of end a finished"),
         touch("a", "topic_finished"), delete("unknown", 0)],
        ["1", "end a finished"]),
    "touch restarts only the ttl of a finished topic": Case(
        [publish("a", "1", ttl="1h", final=True), touch("a"),
         touch("a", "topic_finished", finish_after="1h")],
        ["1", "end a finished"]),
    "silence abandons a topic": Case(
        [publish("a", "1", finish_after="1h"), publish("a", "2", finish_after=SOON)],
        ["1", "2", "end a abandoned"], ["end a abandoned"]),
    "touch with finish_after creates a topic": Case(
        [touch("a", finish_after=SOON)], ["end a abandoned"], ["end a abandoned"]),
    "finishing and deleting stop the timer": Case(
        [publish("a", "1", finish_after=SOON, final=True), publish("b", "2", finish_after="1h"),
         publish("p/c", "3", finish_after=SOON), delete("b p/*", 2), publish("p/c", "4"),
         touch("last", finish_after=LATER)],
        ["1", "end a finished", "4", "end last abandoned"], ["end last abandoned"]),
    "ttl counts only when it creates the topic": Case(
        [publish("a", "1"), publish("a", "2", ttl=SOON), publish("b", "3", ttl=SOON),
         publish("b", "4", ttl="1h")],
        ["1", "2"], ["deleted b"]),
    "a deleted topic loses its ttl": Case(
        [publish("p/a", "1", ttl="1h"), publish("p/b", "2", ttl=SOON), delete("p/*", 2),
         publish("p/b", "3"), publish("p/a", "4", ttl=LATER)],
        ["3"], ["deleted p/a"]),
}


def within(prefix, request):
    """Gives each case topics and keys of its own."""
    request = {**request, "topic": [prefix + topic for topic in request["topic"]]}
    return {**request, "key": prefix + request["key"]} if "key" in request else request


def describe(prefix, event):
    text = (f"deleted {event.json()['topic']}" if event.type == "broker.deleted"
            else summarize([event])[0])
    return text.replace(prefix, "")


def send_in_turns(nodes, requests):
    return [nodes[n % len(nodes)].admin.request(**request) for n, request in enumerate(requests)]


def send_at_once(nodes, requests):
    nodes[0].admin.send(*requests)
    return [nodes[0].admin.receive() for _ in requests]


def check_answers(case, replies):
    """Returns the id for each label."""
    ids = {}
    for (request, answer), reply in zip(case.steps, replies, strict=True):
        if answer.startswith("id of ") and reply["ok"]:
            assert ids.setdefault(answer.removeprefix("id of "), reply["id"]) == reply["id"], request
        elif "deleted" in reply:
            assert f"deleted {reply['deleted']}" == answer, request
        else:
            assert ("ok" if reply["ok"] else reply["error"]["code"]) == answer, request
    assert len(set(ids.values())) == len(ids)
    return ids


def check_replay(nodes, prefix, case, ids):
    # A node acknowledges its marker only once it has read everything before it.
    markers = [node.publish(prefix + "marker", "marker") for node in nodes]
    for node in nodes:
        subscriber = node.subscribe(prefix + "*", replay="all")
        *events, last = subscriber.take(len(case.replay) + 1)
        assert [describe(prefix, event) for event in events] == case.replay
        assert last.id == markers[0]
        for label, event in zip(case.replay, events, strict=True):
            assert ids.get(label, event.id) == event.id, label
        subscriber.close()


@pytest.fixture(params=["single node", "cluster"])
def nodes(request, start_broker, cluster):
    if request.param == "single node":
        return [start_broker({"workers": 1}, listeners=("plain",))]
    return cluster.nodes(2, cluster.redis().url, FORMAT_2)


@pytest.mark.parametrize("send", [send_in_turns, send_at_once])
def test_the_publish_rules(nodes, send):
    started = []
    for name, case in CASES.items():
        prefix = name.replace(" ", "-") + "/"
        live = nodes[-1].subscribe(prefix + "*", deleted="event")
        live.until("broker.open")
        print(name)
        ids = check_answers(case, send(nodes, [within(prefix, request) for request, _ in case.steps]))
        started.append((prefix, case, ids, live))

    for prefix, case, ids, live in started:
        print(prefix)
        for expected in case.timers:
            while describe(prefix, live.take(1)[0]) != expected:
                pass
        check_replay(nodes, prefix, case, ids)


@pytest.mark.parametrize("keep", ["latest", "all"])
def test_kept_events_fill_their_class_and_then_need_room(nodes, keep):
    for node in nodes:
        node.reload({"history.classes": [{"topics": ["k/*"], "keep": keep, "max_bytes": "4MiB"}]})
    data = "x" * 50_000
    replies = send_at_once(nodes, [{"cmd": "publish", "topic": f"k/{n}", "data": data}
                                   for n in range(90)])
    codes = [reply.get("error", {}).get("code") for reply in replies]
    assert codes == [None] * 83 + ["storage_full"] * 7

    node = nodes[0]
    assert node.admin.request("publish", topic="k/0", data=data)["ok"] == (keep == "latest")
    assert refusal(node, "k/0", data * 2) == "storage_full"
    node.publish("other", data)
    node.admin.call("finish", topic="k/1")
    node.admin.call("delete", topic="k/2")
    node.publish("k/new", data)
