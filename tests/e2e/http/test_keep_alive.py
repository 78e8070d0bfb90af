"""Connections between requests, and clients that close them gracefully."""

import socket
import subprocess
import time

import pytest

from support import Subscriber, end_reasons, events_path, find_program, holds_for
from support.clients.http2_frames import GOAWAY, frame
from support.features.delivery import http1_and_http2


def connect_with_short_request_timeout(broker):
    """The timeout is shortened after the first request, for which it runs from the accept."""
    connection = broker.connect()
    assert connection.request("GET", "/healthz").status == 200
    broker.reload({"limits.request_timeout": "150ms"})
    return connection


def assert_stays_silent(connection, seconds):
    with pytest.raises(TimeoutError):
        connection.wait_closed(timeout=seconds)


@http1_and_http2
@pytest.mark.config({"limits.request_timeout": "1s"})
def test_a_used_connection_outlives_the_request_timeout_and_an_unused_one_does_not(broker, protocol):
    used, unused = broker.connect(protocol), broker.connect(protocol)
    assert used.request("GET", "/healthz").status == 200
    assert_stays_silent(used, 1.3)
    assert used.request("GET", "/healthz").status == 200
    unused.wait_closed(timeout=5)


@http1_and_http2
@pytest.mark.config({"limits.idle_timeout": "300ms", "limits.request_timeout": "5m"})
def test_a_connection_is_closed_in_silence_at_the_idle_timeout(broker, protocol):
    connection = broker.connect(protocol)
    began = time.monotonic()
    assert connection.request("GET", "/healthz").status == 200
    assert not connection.wait_closed(timeout=5)
    assert time.monotonic() - began > 0.29


def test_a_later_request_still_has_to_arrive_within_the_request_timeout(broker):
    connection = connect_with_short_request_timeout(broker)
    connection.send("\r\nGET /hea")
    assert connection.response(timeout=5).status == 408


@pytest.mark.config(open_publish=True)
def test_a_line_break_after_a_body_is_not_the_start_of_a_request(broker):
    connection = connect_with_short_request_timeout(broker)
    for _ in range(2):
        connection.send("POST /events?topic=a HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\n\r\nx\r\n")
        assert connection.response().read_all().status == 200
        assert_stays_silent(connection, 0.4)
    connection.socket.shutdown(socket.SHUT_WR)
    assert connection.wait_closed() == b""


def test_streams_go_on_after_a_graceful_goaway_and_then_the_connection_closes(broker):
    connection = broker.connect("h2c")
    subscriber = Subscriber(connection, "news")
    connection.send(frame(GOAWAY, payload=bytes(8)))
    holds_for(0.1, lambda: not connection.closed)
    broker.publish("news", "last", final=True)
    assert [event.type for event in subscriber.rest()] == ["message", "broker.end"]
    connection.wait_closed(timeout=5)
    assert end_reasons(broker.wait_live(0)) == {"finished": 1}


POST_THEN_CLOSE = """
const session = require("node:http2").connect(process.argv[1], () => {
    const request = session.request({":method": "POST", ":path": process.argv[2]});
    request.end("hello", () => session.close());
    request.pipe(process.stdout);
});
"""


@pytest.mark.config(open_publish=True)
def test_a_publish_is_answered_after_node_closes_its_session(broker):
    subscriber = broker.subscribe("news")
    command = [find_program("node"), "-e", POST_THEN_CLOSE, broker.url(), events_path("news")]
    answer = subprocess.run(command, capture_output=True, text=True, timeout=20).stdout
    assert answer == '{"id":"%s"}\n' % subscriber.take(1)[0].last_event_id
