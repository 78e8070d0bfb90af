"""Limits on one request: its selectors, its size, and the time that it may take to arrive."""

import contextlib
import time

import pytest

from support import Http1Connection, Subscriber, events_path, wait_until
from support.features.delivery import assert_serves, is_admitted
from support.clients.http2_frames import (CONTINUATION, END_HEADERS, END_STREAM, HEADERS, PREFACE, frame,
                                  raw_connection)

every_transport = pytest.mark.parametrize("protocol", ["http/1.1", "https", "h2c"])


@pytest.mark.config({"limits.selectors": 3}, open_publish=True)
def test_the_selector_limit_holds_for_streams_and_for_events(broker):
    assert is_admitted(broker.subscribe(*"abc"))
    assert broker.subscribe(*"abcd").status == 400
    assert broker.request("POST", events_path(*"abc"), body="x").status == 200
    assert broker.request("POST", events_path(*"abcd"), body="x").status in (400, 413)
    assert not broker.admin.request("publish", topic=list("abcd"), data="x")["ok"]


@every_transport
@pytest.mark.config({"limits.event_bytes": "4KiB"}, open_publish=True)
def test_an_event_one_byte_over_the_limit_is_refused(broker, protocol):
    subscriber = broker.subscribe("news")
    for size, status in [(4097, 413), (4 << 20, 413), (4096, 200)]:
        response = broker.request("POST", events_path("news"), body="x" * size, protocol=protocol)
        assert response.status == status
    assert broker.admin.request("publish", topic="news",
                                data="x" * 4097)["error"]["code"] == "too_large"
    assert subscriber.data(1) == ["x" * 4096]


@every_transport
@pytest.mark.config({"limits.header_bytes": "2KiB"})
def test_a_head_over_the_limit_gets_431(broker, protocol):
    def status(path="/healthz", **headers):
        return broker.request("GET", path, headers, protocol=protocol).status

    assert status(padding="x" * 1700) == 200
    assert status(padding="x" * 2100) == 431
    assert status(**{f"padding{number}": "x" * 90 for number in range(30)}) == 431
    assert status("/healthz?" + "x" * 3000) == 414


@every_transport
@pytest.mark.parametrize("limit", [256, 16 << 10, 1 << 20])
def test_the_head_limit_holds_to_the_byte(start_broker, protocol, limit):
    broker = start_broker({"limits.header_bytes": f"{limit}B"})

    def status(size):
        """HTTP/2 takes 64 KiB in one header, so a large head has several."""
        size -= len("GET /healthz HTTP/1.1\r\nhost: a\r\n\r\n")
        sizes = [50_000] * (size // 50_000) + [size % 50_000]
        headers = {f"p{number:02}": "0" * (size - len("p00: \r\n"))
                   for number, size in enumerate(sizes)}
        return broker.connect(protocol, host="a").request("GET", "/healthz", headers).status

    assert (status(limit), status(limit + 1)) == (200, 431)


@every_transport
@pytest.mark.config({"limits.header_bytes": "1KiB"})
def test_414_begins_where_the_request_line_alone_is_over_the_limit(broker, protocol):
    path = "/healthz?".ljust(1024 - len("GET  HTTP/1.1\r\n"), "x")
    assert broker.request("GET", path, protocol=protocol).status == 431
    assert broker.request("GET", path + "x", protocol=protocol).status == 414


@pytest.mark.config({"limits.header_bytes": "1MiB"})
def test_http2_takes_64_kib_in_one_field_and_says_so_when_there_is_more(broker):
    def send(size):
        """Sends a :path of this size, without Huffman coding."""
        rest = size - 127
        length = bytes([127, rest & 127 | 128, rest >> 7 & 127 | 128, rest >> 14])
        block = b"\x82\x86\x01\x01a\x04" + length + b"/events?topic=a&".ljust(size, b"x")
        first, *middle, last = (block[at:at + 16000] for at in range(0, len(block), 16000))
        return raw_connection(broker, b"".join([
            PREFACE, frame(HEADERS, END_STREAM, 1, first),
            *(frame(CONTINUATION, 0, 1, piece) for piece in middle),
            frame(CONTINUATION, END_HEADERS, 1, last)]))

    send(64 << 10)
    broker.wait_live(1)
    send((64 << 10) + 1).wait_closed()
    broker.wait_log("a URL or a header is over 64 KiB")
    assert broker.request("GET", "/healthz?" + "x" * 1_000_000).status == 200


@every_transport
@pytest.mark.config({"limits.event_bytes": "16MiB"}, open_publish=True)
def test_the_largest_event_limit_holds_to_the_byte(broker, protocol):
    for size, status in [((16 << 20) + 1, 413), (16 << 20, 200)]:
        response = broker.request("POST", events_path("a"), body=b"x" * size, protocol=protocol)
        assert response.status == status


@pytest.mark.config({"limits.request_timeout": "1s"}, open_publish=True)
@pytest.mark.parametrize("opening", [
    "GET /healthz HTTP/1.1\r\nHost: a\r\nPadding: ",
    "POST /events?topic=news HTTP/1.1\r\nHost: a\r\nContent-Length: 9999\r\n\r\n",
], ids=["head", "body"])
def test_a_request_that_trickles_in_gets_408_at_the_timeout(broker, opening):
    bystander = broker.subscribe("news")
    began = time.monotonic()
    connection = broker.connect()
    connection.send(opening)

    def trickle_until_answered():
        connection.send("x")
        with contextlib.suppress(TimeoutError):
            return connection.response(timeout=0.05)

    assert wait_until(trickle_until_answered, timeout=5).read_all().status == 408
    assert time.monotonic() - began > 0.95
    assert connection.wait_closed() == b""
    assert_serves(broker, bystander)


@pytest.mark.config({"limits.request_timeout": "1s"}, open_publish=True)
def test_an_unfinished_http2_body_gets_408_and_spares_its_siblings(broker):
    connection = broker.connect("h2c")
    sibling = Subscriber(connection, "news")
    response = connection.start("POST", events_path("news"), end_stream=False)
    response.send_body("half", end_stream=False)
    assert response.wait_head().status == 408
    assert_serves(broker, sibling)


@pytest.mark.config({"limits.request_timeout": "1s", "limits.idle_timeout": "500ms",
                     "liveness.drain_timeout": "200ms"})
def test_idle_connections_and_stalled_handshakes_are_closed_and_delay_nobody(broker, variant):
    bystander = broker.subscribe("news", protocol="https")
    descriptors, memory = broker.descriptors(), broker.memory()
    stalled = [broker.connect(), broker.connect("https")]
    assert all(connection.request("GET", "/healthz").status == 200 for connection in stalled)
    for listener, opening in [("plain", b""), ("plain", b"GET /hea"), ("tls", b""),
                              ("tls", b"\x16\x03\x01\x02\x00\x01")] * 100:
        stalled.append(Http1Connection(broker.endpoints[listener].socket()))
        stalled[-1].send(opening)
    assert_serves(broker, bystander)
    assert variant == "asan" or broker.memory() - memory < len(stalled) * (64 << 10)
    for connection in stalled:
        connection.wait_closed(timeout=5)
    wait_until(lambda: broker.descriptors() == descriptors)
    assert_serves(broker, bystander)


@pytest.mark.config({"limits.request_timeout": "500ms", "liveness.stall_timeout": "500ms",
                     "liveness.drain_timeout": "200ms"})
def test_a_client_that_pipelines_requests_and_reads_no_answer_is_dropped(broker, variant):
    descriptors, memory = broker.descriptors(), broker.memory()
    connection = broker.connect(receive_buffer=4096)
    with pytest.raises(ConnectionError):
        connection.send(b"GET /nowhere HTTP/1.1\r\nHost: a\r\n\r\n" * 1_000_000)
    wait_until(lambda: broker.descriptors() == descriptors)
    assert variant == "asan" or broker.memory() - memory < 4 << 20
