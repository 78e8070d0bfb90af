"""Limits on what one HTTP/2 client can cost the broker, so that other clients are not affected."""

import struct

import pytest
from h2.errors import ErrorCodes
from h2.settings import SettingCodes

from support import Subscriber, end_reasons, wait_until
from support.clients.http2_frames import (ACK, CONTINUATION, DATA, END_HEADERS, END_STREAM, HEADERS, PING,
                                  PREFACE, RST_STREAM, SETTINGS, SUBSCRIBE, frame, raw_connection,
                                  subscription)


def client_streams(count):
    return range(1, 2 * count, 2)


FLOODS = {
    "resets": lambda: b"".join(subscription(stream) + frame(RST_STREAM, 0, stream, bytes(4))
                               for stream in client_streams(20_000)),
    "pings": lambda: subscription(1) + frame(PING, payload=bytes(8)) * 100_000,
    "settings": lambda: subscription(1) + frame(SETTINGS) * 100_000,
    # nghttp2 has no bound of its own on these two. The first asks for no answer, and the second
    # must get an RST_STREAM for each stream past the limit.
    "ping_acks": lambda: subscription(1) + frame(PING, ACK, payload=bytes(8)) * 5000,
    "refusals": lambda: b"".join(map(subscription, client_streams(60_000))),
    "unknown_types": lambda: subscription(1) + frame(0xEE) * 5000,
    "continuations": lambda: frame(HEADERS, 0, 1, SUBSCRIBE)
    + frame(CONTINUATION, 0, 1, b"\x00\x01x\x64" + b"y" * 100) * 20_000,
}


# With long deadlines, only the bound on the flood can be what closes the connection.
@pytest.mark.config({"workers": 1, "limits.request_timeout": "5m", "liveness.heartbeat": "5m",
                     "liveness.drain_timeout": "200ms"})
@pytest.mark.parametrize("flood", FLOODS)
def test_a_flood_of_frames_closes_only_its_own_connection(broker, variant, flood):
    bystander = broker.subscribe("other", protocol="h2c")
    descriptors, memory = broker.descriptors(), broker.memory()
    raw_connection(broker, PREFACE + FLOODS[flood]())
    broker.publish("other", "hello")
    assert bystander.data(1) == ["hello"]
    broker.wait_log(r"closing the HTTP/2 connection from 127\.0\.0\.1:\d+")
    wait_until(lambda: broker.descriptors() == descriptors)
    assert broker.wait_live(1)["opened"] < 10_000
    assert variant == "asan" or broker.memory() - memory < 4 << 20


def test_any_number_of_streams_may_be_reset_once_they_are_open(broker):
    connection = broker.connect("h2c")
    stayer = Subscriber(connection, "news")
    for _ in range(15):
        leavers = [connection.start("GET", "/events?topic=other") for _ in range(200)]
        for leaver in leavers:
            leaver.wait_head().reset()
    broker.publish("news", "hello")
    assert stayer.data(1) == ["hello"]
    assert end_reasons(broker.wait_live(1)) == {"h2_reset": 3000}


@pytest.mark.config({"limits.streams_per_connection": 5})
def test_streams_on_a_connection_are_limited_and_a_reset_makes_room(broker):
    connection = broker.connect("h2c")
    subscribers = [Subscriber(connection, "news") for _ in range(5)]
    assert connection.settings[SettingCodes.MAX_CONCURRENT_STREAMS] == 5
    subscribers[0].reset()
    assert Subscriber(connection, "news").stream_id
    broker.wait_live(5)


@pytest.mark.config({"limits.streams_per_connection": 5})
def test_a_client_that_ignores_the_stream_limit_gets_no_more_streams(broker):
    connection = raw_connection(broker, PREFACE + b"".join(map(subscription, client_streams(20)))
                                + frame(PING, payload=b"all sent"))
    last_refusal = frame(RST_STREAM, 0, 39, struct.pack(">I", ErrorCodes.REFUSED_STREAM))
    wait_until(lambda: connection.receive() and last_refusal in connection.pending)
    assert broker.wait_live(5)["opened"] == 5


@pytest.mark.parametrize("violation", [frame(DATA, payload=b"x"), frame(PING, payload=b"short"),
                                       frame(HEADERS, END_HEADERS, 101, b"\xff" * 20)],
                         ids=["data on stream 0", "short ping", "bad hpack"])
def test_a_protocol_error_ends_every_stream_of_the_connection(broker, violation):
    connection = broker.connect("h2c")
    for _ in range(3):
        Subscriber(connection, "news")
    connection.send(violation)
    connection.wait_closed(timeout=5)
    assert connection.goaway not in (None, ErrorCodes.NO_ERROR)
    assert end_reasons(broker.wait_live(0)) == {"protocol_error": 3}


def test_the_preface_may_arrive_a_byte_at_a_time(broker):
    connection = raw_connection(broker, b"")
    for byte in PREFACE + subscription(1):
        connection.send(bytes([byte]))
        broker.stats()  # Lets the worker see this byte alone.
    wait_until(lambda: connection.receive() and b"broker.open" in connection.pending)


@pytest.mark.config({"limits.request_timeout": "300ms"})
def test_an_unfinished_preface_or_header_block_is_cut_at_the_request_timeout(broker):
    unfinished = frame(HEADERS, END_STREAM, 3, SUBSCRIBE)
    connections = [raw_connection(broker, opening) for opening in (
        PREFACE[:10], PREFACE + unfinished, PREFACE + subscription(1) + unfinished)]
    for connection in connections:
        connection.wait_closed(timeout=5)
    broker.wait_live(0)


@pytest.mark.config({"limits.request_timeout": "300ms"})
def test_pings_do_not_keep_a_connection_with_no_streams_open(broker):
    connection = broker.connect("h2c")

    def ping_and_see_it_closed():
        connection.send(frame(PING, payload=bytes(8)))
        return connection.closed

    wait_until(ping_and_see_it_closed, timeout=3)
