"""What applications rely on, with the clients that they use: Chromium and the OpenAI SDK."""

import json
import subprocess

import pytest

from support import DEADLINE, REPO, events_path, holds_for, node_command, spawn, wait_until
from support.tokens import key_setting, mint

pytestmark = pytest.mark.plain_only

LISTEN = """
    window.seen = {text: "", byes: [], ends: 0};
    window.source = new EventSource(arguments[0], {withCredentials: true});
    source.onmessage = event => seen.text += event.data;
    source.addEventListener("broker.bye", event => seen.byes.push(JSON.parse(event.data).reason));
    source.addEventListener("broker.end", () => seen.ends++);
"""
FETCH = """
    return fetch(arguments[0], arguments[1]).then(async response =>
        [response.status, response.ok ? null : (await response.json()).error.code], () => "blocked");
"""
TOKENS = [piece for number in range(125) for piece in (f" w{number}", "\n", "", "é🙂\n\n")]


@pytest.fixture
def start_for_page(start_broker, browser):
    browser.show()
    return lambda settings=None: start_broker(
        {"cors.origins": [browser.origin], "retry": "100ms", **(settings or {})})


def test_chromium_subscribes_and_publishes_across_origins_with_a_cookie(start_for_page, browser):
    broker = start_for_page({"auth.keys": [key_setting()]})
    url = broker.url(events_path("user/1"))
    assert browser.run(FETCH, url, {"credentials": "include"}) == [401, "unauthorized"]
    browser.driver.add_cookie({"name": "sse_token", "httpOnly": True,
                               "value": mint(["user/1"], ["user/1"], sub="1")})
    browser.run(LISTEN, url)
    browser.wait("source.readyState === EventSource.OPEN")
    assert [stream["subject"] for stream in broker.streams()] == ["1"]
    preflighted = {"method": "POST", "body": "hello", "credentials": "include",
                   "headers": {"Idempotency-Key": "k", "Content-Type": "application/json"}}
    assert browser.run(FETCH, url, preflighted) == [200, None]
    assert browser.wait("seen.text") == "hello"

    broker.reload({"cors.origins": []})
    assert browser.run(FETCH, url, {"credentials": "include"}) == "blocked"
    unasked = {"method": "POST", "body": "x", "credentials": "include"}
    assert browser.run(FETCH, url, unasked) == "blocked"
    assert broker.stats()["events"]["published"] == 1


def test_chromium_that_was_shed_gets_in_by_itself(start_for_page, browser):
    broker = start_for_page({"limits.streams": 1})
    holder = broker.subscribe("other")
    broker.publish("a", "admitted")
    browser.run(LISTEN, broker.url(events_path("a", replay="all")))
    browser.wait("seen.byes.length >= 2")
    assert browser.run("return [seen.text, ...new Set(seen.byes)]") == ["", "overloaded"]
    holder.close()
    assert browser.wait("seen.text") == "admitted"


def test_chromium_resumes_an_answer_exactly_and_then_stops_for_good(start_for_page, browser):
    broker = start_for_page()
    browser.run(LISTEN, broker.url(events_path("answer", replay="all"), "h2"))
    interruptions = [lambda: broker.admin.call("close", topic="answer"), broker.restart,
                     lambda: (broker.kill(), broker.start()), lambda: None]
    for start, interrupt in zip(range(0, 500, 125), interruptions):
        broker.admin.publish_all(("answer", token) for token in TOKENS[start:start + 125])
        wait_until(lambda: browser.run("return seen.text") == "".join(TOKENS[:start + 125]))
        interrupt()
    broker.admin.call("finish", topic="answer")

    # The page never calls close(): only the 204 can stop it.
    browser.wait("source.readyState === EventSource.CLOSED")
    assert browser.run("return [seen.text, seen.ends]") == ["".join(TOKENS), 1]
    opened = broker.wait_live(0)["opened"]
    holds_for(0.4, lambda: broker.stats()["streams"]["opened"] == opened)


@pytest.mark.config({"liveness.heartbeat": "100ms"})
def test_the_openai_decoder_sees_nothing_but_chunks_when_control_is_off(broker):
    script = """
        import { Stream } from "openai/streaming";
        const chunks = [];
        const response = await fetch(process.argv[1]);
        for await (const chunk of Stream.fromSSEResponse(response, new AbortController()))
            chunks.push(chunk);
        console.log(JSON.stringify(chunks));
    """
    chunks = [{"choices": [{"index": 0, "delta": {"content": token}}]} for token in TOKENS[:40]]
    broker.admin.publish_all(("answer", chunk) for chunk in chunks[:20])
    url = broker.url(events_path("answer", replay="all", control="off", heartbeat="event"))
    with spawn(node_command(script, url), cwd=REPO / "tests/node", stderr=subprocess.STDOUT) as node:
        wait_until(lambda: broker.stats()["heartbeats"] >= 2)
        broker.admin.publish_all(("answer", chunk) for chunk in chunks[20:])
        broker.publish("answer", "[DONE]", final=True)
        output, _ = node.communicate(timeout=DEADLINE)
    assert node.returncode == 0, output
    assert json.loads(output) == chunks
