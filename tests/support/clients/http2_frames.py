"""HTTP/2 frames as bytes, for tests that send what python3-h2 would refuse to make."""

import contextlib
import struct

from .client import events_path
from .http1 import Http1Connection

DATA, HEADERS, PRIORITY, RST_STREAM, SETTINGS, PING, GOAWAY, CONTINUATION = 0, 1, 2, 3, 4, 6, 7, 9
END_STREAM, ACK, END_HEADERS, HAS_PRIORITY = 1, 1, 4, 32


def get(path):
    """HPACK, with nothing added to the table: GET, http, then :path and :authority as literals."""
    return b"\x82\x86\x04" + bytes([len(path)]) + path.encode() + b"\x01\x01a"


def frame(kind, flags=0, stream=0, payload=b""):
    return len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + payload


SUBSCRIBE = get(events_path("news"))
PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(SETTINGS)


def subscription(stream):
    return frame(HEADERS, END_STREAM | END_HEADERS, stream, SUBSCRIBE)


def raw_connection(broker, opening):
    """A connection that sends these bytes, and reads and answers nothing."""
    connection = Http1Connection(broker.endpoint().socket(receive_buffer=4096))
    with contextlib.suppress(ConnectionError):
        connection.send(opening)
    return connection


def read_frames(connection):
    """Yields (kind, flags, stream, payload) until the connection closes."""
    while True:
        while len(connection.pending) < 9 + int.from_bytes(connection.pending[:3], "big"):
            if not connection.receive():
                return
        length = int.from_bytes(connection.take(3), "big")
        yield *struct.unpack(">BBI", connection.take(6)), connection.take(length)
