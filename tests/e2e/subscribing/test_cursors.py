"""Cursors as real clients send them: other spellings, several at once, or forgotten each time."""

import json

import pytest

from support import REPO, LineReader, events_path, node_command, spawn
from support.features.delivery import http1_and_http2, received_so_far

POLYFILL = """
    import polyfill from "event-source-polyfill";
    const source = new polyfill.EventSourcePolyfill(process.argv.at(-1));
    source.onmessage = (event) => console.log(JSON.stringify(event.data));
    source.onerror = () => {};
"""

FETCH_EVENT_SOURCE = """
    import { fetchEventSource } from "@microsoft/fetch-event-source";
    globalThis.window = globalThis;
    globalThis.document = { removeEventListener() {} };
    const [url, start] = process.argv.slice(-2);
    await fetchEventSource(url, {
        headers: { "Last-Event-ID": start },
        openWhenHidden: true,
        onmessage: (event) => {
            if (!["broker.open", "broker.bye"].includes(event.event))
                console.log(JSON.stringify(event.data));
        },
        onclose: () => { throw new Error("reconnect"); },
    });
"""


@pytest.mark.config({"retry": "300ms"})
@pytest.mark.parametrize("script", [POLYFILL, FETCH_EVENT_SOURCE], ids=["polyfill", "fetch"])
def test_a_javascript_client_gets_what_was_published_while_it_reconnected(broker, script):
    start = broker.publish("a", "before")
    arguments = [broker.url(events_path("a"))] + [start] * (script is FETCH_EVENT_SOURCE)
    with spawn(node_command(script, *arguments), cwd=REPO / "tests/node") as node:
        lines = LineReader(node.stdout)
        broker.wait_live(1)
        broker.publish("a", "first")
        assert json.loads(lines.line()) == "first"
        broker.admin.call("close", topic="a")
        broker.publish("a", "while away")
        assert json.loads(lines.line()) == "while away"


@http1_and_http2
def test_the_newest_valid_cursor_counts_within_the_header_or_the_query(broker, protocol):
    one, two, three = broker.admin.publish_all(("a", data) for data in "123")
    cases = [
        (None, {"lastEventId": one}, "23"),
        (None, {"lastEventID": two}, "3"),
        (None, {"last_event_id": one, "lastEventId": two}, "3"),
        (None, {"last_event_id": two, "lastEventId": one, "lastEventID": ""}, "3"),
        (None, {"last_event_id": f"junk,{one}"}, "23"),
        (f"{one}, {two}", {}, "3"),
        (f"{two}, {one}", {}, "3"),
        (f"junk, {one}, abc-7", {}, "23"),
        (one, {"lastEventId": three}, "23"),
    ]
    subscribers = [broker.subscribe("a", protocol=protocol, **query,
                                    headers=header and {"Last-Event-ID": header})
                   for header, query, _ in cases]
    broker.publish("a", "4")
    for subscriber, (_, _, expected) in zip(subscribers, cases):
        assert subscriber.data(len(expected) + 1) == [*expected, "4"]


def test_a_client_that_forgets_its_cursor_on_each_connection_loses_nothing(broker):
    quiet = broker.subscribe("a", last_event_id=broker.publish("a", "seen"))
    broker.restart()
    quiet.rest()
    [cursor] = [event.id for event in quiet.events if event.id]
    broker.publish("a", "while away")
    assert received_so_far(broker, broker.subscribe("a", last_event_id=cursor), "a") == ["while away"]


@http1_and_http2
@pytest.mark.config({"limits.streams": 1})
def test_a_shed_stream_repeats_a_well_formed_cursor_and_no_other(broker, protocol):
    cursor = broker.publish("a", "seen")
    broker.subscribe("a")
    for given, repeated in (cursor, cursor), (f"junk, {cursor}", cursor), ("1-1\nid: x", None):
        [bye] = broker.subscribe("a", protocol=protocol, last_event_id=given).rest()
        assert (bye.type, bye.id) == ("broker.bye", repeated)


def test_the_cursor_header_may_be_repeated(broker):
    one, two, _ = broker.admin.publish_all(("a", data) for data in "123")
    headers = {"Last-Event-ID": f"{two}\r\nLast-Event-ID: {one}"}
    assert broker.subscribe("a", headers=headers).data(1) == ["3"]
