"""Chromium's EventSource and fetch: cookies, reconnection, resuming and HTTP/2."""

import pytest

from support import end_reasons, events_path, holds_for, wait_until
from support.clients.curl import curl, printed_messages
from support.sample_text import TEXT_LINES, TOKENS, publish_text_file
from support.features.tokens import key_setting, mint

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
ANY_ORIGIN = {"cors.origins": ["*"]}
PAGE_SUBSCRIBER = """
    window.received = [];
    window.source = new EventSource(arguments[0]);
    source.onmessage = event => received.push(event.data);
"""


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
    without_preflight = {"method": "POST", "body": "x", "credentials": "include"}
    assert browser.run(FETCH, url, without_preflight) == "blocked"
    assert broker.stats()["events"]["published"] == 1


def test_chromium_retries_after_overloaded_and_is_admitted(start_for_page, browser):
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


@pytest.mark.config(ANY_ORIGIN)
def test_chromium_and_curl_receive_a_text_file_and_are_both_listed(broker, browser):
    browser.show()
    browser.run(PAGE_SUBSCRIBER, broker.url(events_path("news")))
    with curl(broker, "http/1.1", events_path("news")) as process:
        broker.wait_live(2)
        publish_text_file(broker)
        assert printed_messages(process, len(TEXT_LINES)) == TEXT_LINES
        assert browser.wait(f"received.length >= {len(TEXT_LINES)} && received") == TEXT_LINES
        table = broker.ssectl("streams").stdout
        assert [stream["peer"] in table for stream in broker.streams()] == [True, True]
    browser.run("source.close()")
    broker.wait_live(0)


@pytest.mark.config(ANY_ORIGIN)
def test_chromium_holds_twenty_event_sources_on_one_http2_connection(broker, browser):
    topics = [f"topic/{number}" for number in range(20)]
    browser.show()
    browser.run("""
        window.received = [];
        window.sources = arguments[0].map(url => new EventSource(url));
        sources.forEach((source, index) => source.onmessage = event => received[index] = event.data);
    """, [broker.url(events_path(topic), "h2") for topic in topics])
    broker.wait_live(20)
    assert len({(stream["protocol"], stream["peer"]) for stream in broker.streams()}) == 1
    broker.admin.publish_all((topic, topic) for topic in topics)
    assert browser.wait("received.filter(Boolean).length == 20 && received") == topics

    browser.run("sources.slice(1).forEach(source => source.close())")
    assert end_reasons(broker.wait_live(1)) == {"h2_reset": 19}
    broker.publish(topics[0], "still here")
    browser.wait("received[0] == 'still here'")
