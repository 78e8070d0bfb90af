"""Stock clients against the broker: curl, Chromium, npm eventsource, nghttp and h2load."""

import contextlib
import json
import subprocess

import pytest

from support import (DEADLINE, REPO, LineReader, Parser, end_reasons, events_path, node_command,
                     numbered, publish_numbered, spawn, wait_until)

# It has empty lines, indented lines and lines with colons.
TEXT_FILE = REPO / "docs/development.md"
TEXT_LINES = TEXT_FILE.read_text().splitlines()
ANY_ORIGIN = {"cors.origins": ["*"]}

CURL_FLAGS = {"http/1.0": ["--http1.0"], "http/1.1": [], "https": ["--http1.1"],
              "h2c": ["--http2-prior-knowledge"], "h2": ["--http2"]}
LISTED_AS = {"http/1.0": ("http/1.0", False), "http/1.1": ("http/1.1", False),
             "https": ("http/1.1", True), "h2c": ("h2", False), "h2": ("h2", True)}

NODE_SUBSCRIBER = """
    import { EventSource } from "eventsource";
    const source = new EventSource(process.argv.at(-1));
    for (const type of ["message", "broker.bye"])
        source.addEventListener(type, event => console.log(JSON.stringify(event.data)));
"""
PAGE_SUBSCRIBER = """
    window.received = [];
    window.source = new EventSource(arguments[0]);
    source.onmessage = event => received.push(event.data);
"""


def publish_text_file(broker):
    with TEXT_FILE.open() as text:
        result = broker.ssectl("publish", "news", "--lines", stdin=text)
    assert result.returncode == 0, result.stderr


def printed_messages(process, count):
    """The data of the first unnamed events in the stream that a program prints."""
    lines, parser, messages = LineReader(process.stdout), Parser(), []
    while len(messages) < count:
        events = parser.feed(lines.line().encode() + b"\n")
        messages += [event.data for event in events if event.type == "message"]
    return messages


def curl(broker, protocol, path):
    return spawn(["curl", "--silent", "--show-error", "--no-buffer", "--noproxy", "*", "--cacert",
                  broker.ca_file, *CURL_FLAGS[protocol], broker.url(path, protocol)])


@contextlib.contextmanager
def node_subscriber(url):
    """Yields a function that gives the data of the next message or broker.bye."""
    with spawn(node_command(NODE_SUBSCRIBER, url), cwd=REPO / "tests/node") as process:
        lines = LineReader(process.stdout)
        yield lambda: json.loads(lines.line())


def test_curl_receives_a_text_file_line_for_line(broker, protocol):
    with curl(broker, protocol, events_path("news")) as process:
        broker.wait_live(1)
        [stream] = broker.streams()
        assert (stream["protocol"], stream["tls"]) == LISTED_AS[protocol]
        publish_text_file(broker)
        assert printed_messages(process, len(TEXT_LINES)) == TEXT_LINES
    broker.wait_live(0)


def test_curl_exits_with_success_when_the_broker_ends_the_stream(broker, protocol):
    with curl(broker, protocol, events_path("news")) as process:
        broker.wait_live(1)
        broker.admin.call("close", topic="news")
        output, _ = process.communicate(timeout=DEADLINE)
    assert process.returncode == 0
    assert [event.type for event in Parser().feed(output)] == ["broker.open", "broker.bye"]


def test_npm_eventsource_receives_a_text_file_line_for_line(broker):
    with node_subscriber(broker.url(events_path("news"))) as next_data:
        broker.wait_live(1)
        publish_text_file(broker)
        assert [next_data() for _ in TEXT_LINES] == TEXT_LINES
    broker.wait_live(0)


@pytest.mark.config({"limits.streams": 1, "retry": "100ms"})
def test_npm_eventsource_that_was_shed_gets_in_by_itself(broker):
    occupant = broker.subscribe("other")
    with node_subscriber(broker.url(events_path("news"))) as next_data:
        assert json.loads(next_data()) == {"reason": "overloaded"}
        occupant.close()
        wait_until(lambda: broker.streams(topic="news", state="streaming"))
        broker.publish("news", "admitted")
        wait_until(lambda: next_data() == "admitted")


@pytest.mark.plain_only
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


@pytest.mark.plain_only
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


def test_nghttp_receives_events_through_a_tiny_window(broker):
    data = publish_numbered(broker, "news", 50, 1000)
    broker.admin.call("finish", topic="news")
    url = broker.url(events_path("news", replay="all"), "h2")
    result = subprocess.run(["nghttp", "--window-bits=8", "--no-verify-peer", url],
                            capture_output=True, timeout=DEADLINE, check=True)
    events = Parser().feed(result.stdout)
    assert [event.data for event in events[1:-1]] == data
    assert events[-1].type == "broker.end"


@pytest.mark.parametrize("protocol", ["h2c", "h2"])
def test_h2load_completes_a_thousand_streams(broker, protocol):
    broker.admin.publish_all(("news", data) for data in numbered(5))
    broker.admin.call("finish", topic="news")
    url = broker.url(events_path("news", replay="all"), protocol)
    result = subprocess.run(["h2load", "-n1000", "-c4", "-m50", url], capture_output=True,
                            text=True, timeout=DEADLINE, check=True)
    assert "1000 succeeded, 0 failed, 0 errored" in result.stdout
    assert end_reasons(broker.wait_live(0)) == {"finished": 1000}
