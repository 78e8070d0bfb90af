"""Heartbeats: when they are sent, and whether as a comment line or a broker.ping event."""

import time

import pytest

from support import publishing, wait_until
from support.features.delivery import http1_and_http2

QUICK_HEARTBEAT = {"liveness.heartbeat": "100ms"}


@pytest.mark.config(QUICK_HEARTBEAT)
def test_a_silent_stream_gets_bare_comment_lines_at_the_heartbeat_interval(broker, protocol):
    began = time.monotonic()
    subscriber = broker.subscribe("news", protocol=protocol)
    wait_until(lambda: subscriber.read() and subscriber.parser.comments >= 2)
    assert subscriber.parser.comments <= (time.monotonic() - began) / 0.1 + 1
    assert subscriber.raw.endswith(b"\n\n" + b":\n" * subscriber.parser.comments)
    broker.publish("news", "hello")
    assert subscriber.data(1) == ["hello"]
    wait_until(lambda: broker.stats()["heartbeats"] >= 2)


@pytest.mark.config({"liveness.heartbeat": "1500ms"})
def test_a_busy_stream_gets_no_heartbeats(broker):
    with publishing(broker, "news"):
        busy, silent = broker.subscribe("news"), broker.subscribe("other", heartbeat="event")
        silent.until("broker.ping")
        busy.until("message")
        broker.admin.call("close", topic="news")
    busy.rest()
    assert busy.parser.comments == 0
    assert "broker.ping" not in [event.type for event in busy.events]


@http1_and_http2
@pytest.mark.config(QUICK_HEARTBEAT)
def test_a_heartbeat_is_a_ping_only_when_that_moves_the_cursor(broker, protocol):
    subscriber = broker.subscribe("quiet", protocol=protocol)
    wait_until(lambda: subscriber.read() and subscriber.parser.comments >= 1)
    elsewhere = broker.publish("busy", "x")
    ping = subscriber.until("broker.ping")
    assert (ping.data, ping.id) == ("{}", elsewhere)
    comments = subscriber.parser.comments
    wait_until(lambda: subscriber.read() and subscriber.parser.comments >= comments + 2)
    assert [event.type for event in subscriber.events] == ["broker.open", "broker.ping"]


@http1_and_http2
@pytest.mark.config(QUICK_HEARTBEAT)
def test_heartbeat_event_makes_every_heartbeat_a_ping(broker, protocol):
    subscriber = broker.subscribe("a", protocol=protocol, heartbeat="event")
    pings = [subscriber.until("broker.ping") for _ in range(2)]
    assert [(ping.data, ping.id) for ping in pings] == [("{}", subscriber.events[0].id)] * 2
    assert subscriber.parser.comments == 0
