"""The budget for unsent bytes: stuck clients use it up, and clients that read do not pay for it."""

import pytest

from support import Subscriber, events_path, publish_numbered
from support.features.traffic import wait_blocked


def chunk_sizes(broker, path):
    """The size of each chunk of a response. The broker writes one chunk for each batch."""
    with broker.connect().socket as sock, sock.makefile("rb") as response:
        sock.sendall(f"GET {path} HTTP/1.1\r\nHost: broker\r\n\r\n".encode())
        while response.readline() != b"\r\n":
            pass
        while size := int(response.readline(), 16):
            response.read(size + 2)
            yield size


@pytest.mark.plain_only
@pytest.mark.config({"workers": 1})
def test_a_replay_beside_thousands_of_stuck_streams_keeps_large_writes(broker):
    publish_numbered(broker, "news", 8000, 1000)
    broker.admin.call("finish", topic="news")
    for _ in range(25):
        connection = broker.connect("h2c", window=0)
        for _ in range(99):
            connection.start("GET", events_path("news", replay="all"))
        Subscriber(connection, "news", replay="all")
    wait_blocked(broker, 2500)
    sizes = list(chunk_sizes(broker, events_path("news", replay="all")))
    assert max(sizes[:100]) < 2000, "the budget is not used up"
    assert sum(sizes) > 8_000_000 and len(sizes) < 1500
