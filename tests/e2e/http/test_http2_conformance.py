"""Frames that RFC 9113 forbids in a stream's state, and the ones that it says to tolerate."""

import struct

import pytest
from h2.errors import ErrorCodes

from support.clients.http2_frames import (ACK, DATA, END_HEADERS, END_STREAM, GOAWAY, HAS_PRIORITY, HEADERS,
                                  PING, PREFACE, PRIORITY, RST_STREAM, SETTINGS, SUBSCRIBE, frame,
                                  get, raw_connection, read_frames, subscription)

CLOSED, PROTOCOL = ErrorCodes.STREAM_CLOSED, ErrorCodes.PROTOCOL_ERROR
BODY = frame(DATA, END_STREAM, 1, b"late")
CANCEL = frame(RST_STREAM, 0, 1, struct.pack(">I", ErrorCodes.CANCEL))
TRAILER = b"\x00\x01a\x01b"


def depends_on(stream):
    return struct.pack(">IB", stream, 15)


def errors_after(connection, frames):
    """The RST_STREAM and GOAWAY frames that these frames cause, each as (kind, code)."""
    errors = []
    connection.send(frames + frame(PING, payload=b"1st ping"))
    for kind, flags, _, payload in read_frames(connection):
        if kind in (RST_STREAM, GOAWAY):
            errors.append((kind, int.from_bytes(payload[4:8] if kind == GOAWAY else payload, "big")))
        # The answer to a PING overtakes other frames, so wait for a second one.
        elif (kind, flags, payload) == (PING, ACK, b"1st ping"):
            connection.send(frame(PING, payload=b"2nd ping"))
        elif (kind, flags) == (PING, ACK):
            break
    return errors


CASES = {
    "DATA on an idle stream": (BODY, (GOAWAY, PROTOCOL)),
    "DATA after the request's end": (subscription(1) + BODY, (GOAWAY, CLOSED)),
    "HEADERS after the request's end": (subscription(1) * 2, (GOAWAY, CLOSED)),
    "DATA after RST_STREAM": (subscription(1) + CANCEL + BODY, (RST_STREAM, CLOSED)),
    "HEADERS after RST_STREAM": (subscription(1) + CANCEL + subscription(1), (GOAWAY, CLOSED)),
    "an id below an earlier one": (subscription(5) + subscription(3), (GOAWAY, PROTOCOL)),
    "an even id": (subscription(2), (GOAWAY, PROTOCOL)),
    "PRIORITY on stream 0": (frame(PRIORITY, 0, 0, depends_on(1)), (GOAWAY, PROTOCOL)),
    "PRIORITY of 4 bytes": (frame(PRIORITY, 0, 1, bytes(4)), (GOAWAY, ErrorCodes.FRAME_SIZE_ERROR)),
    "PRIORITY that depends on itself": (frame(PRIORITY, 0, 1, depends_on(1)), (GOAWAY, PROTOCOL)),
    "HEADERS that depends on itself": (
        frame(HEADERS, END_STREAM | END_HEADERS | HAS_PRIORITY, 1, depends_on(1) + SUBSCRIBE),
        (GOAWAY, PROTOCOL)),
}


@pytest.mark.parametrize("case", CASES)
def test_an_invalid_frame_gets_its_error(broker, case):
    frames, error = CASES[case]
    assert errors_after(raw_connection(broker, PREFACE), frames) == [error]


@pytest.mark.parametrize("late, errors", [
    (BODY, [(RST_STREAM, CLOSED)]), (subscription(1), [(GOAWAY, CLOSED)]),
    (frame(PRIORITY, 0, 1, depends_on(0)), []), (CANCEL, []),
], ids=["DATA", "HEADERS", "PRIORITY", "RST_STREAM"])
def test_frames_on_a_stream_that_has_been_answered(broker, late, errors):
    connection = raw_connection(
        broker, PREFACE + frame(HEADERS, END_STREAM | END_HEADERS, 1, get("/healthz")))
    assert any((kind, flags) == (DATA, END_STREAM) for kind, flags, *_ in read_frames(connection))
    assert errors_after(connection, late) == errors


@pytest.mark.config({"limits.streams_per_connection": 1})
def test_frames_that_were_on_their_way_to_a_refused_stream_are_tolerated(broker):
    refused = frame(HEADERS, END_HEADERS, 3, SUBSCRIBE)
    rest = frame(DATA, 0, 3, b"x") + frame(HEADERS, END_STREAM | END_HEADERS, 3, TRAILER)
    frames = subscription(1) + refused + CANCEL + subscription(5) + rest
    assert errors_after(raw_connection(broker, PREFACE), frames) == [
        (RST_STREAM, ErrorCodes.REFUSED_STREAM)]
    broker.wait_live(1)


def test_valid_frames_may_arrive_a_byte_at_a_time(broker):
    connection = raw_connection(broker, PREFACE)
    for byte in frame(PRIORITY, 0, 9, depends_on(0)) + frame(SETTINGS) + frame(0xEE, 0, 0, b"new"):
        connection.send(bytes([byte]))
        broker.stats()  # Lets the worker see this byte alone.
    assert errors_after(connection, subscription(1)) == []
    broker.wait_live(1)
