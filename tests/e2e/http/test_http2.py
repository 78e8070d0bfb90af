"""HTTP/2 streams that share a connection: resets, windows, fairness, GOAWAY and PING."""

import collections
import socket
import time

import pytest
from h2.errors import ErrorCodes
from h2.settings import SettingCodes

from support import (Subscriber, block_streams, end_reasons, holds_for, publish_numbered,
                     publishing, wait_until)

plain_and_tls = pytest.mark.parametrize("protocol", ["h2c", "h2"])
FAST_AUDIT = {"liveness.stuck_after": "100ms", "liveness.audit_interval": "20ms"}
HUGE_WINDOW = 1 << 30


def subscribe_many(connection, count, topic="news"):
    return [Subscriber(connection, topic) for _ in range(count)]


@plain_and_tls
def test_resetting_one_stream_of_ten_during_writes_spares_the_other_nine(broker, protocol):
    victim, *siblings = subscribe_many(broker.connect(protocol), 10)
    with publishing(broker, "news", size=2000) as published:
        victim.take(5)
        victim.reset()
        assert broker.end_reason(victim.stream_id) == "h2_reset"
        wanted = len(published) + 5
        wait_until(lambda: len(published) >= wanted)
    for sibling in siblings:
        assert sibling.data(len(published)) == published
    assert end_reasons(broker.wait_live(9)) == {"h2_reset": 1}


def test_a_stream_that_the_broker_ends_spares_its_siblings_and_its_connection(broker):
    connection = broker.connect("h2c")
    closed, sibling = subscribe_many(connection, 2)
    broker.admin.call("close", id=closed.stream_id)
    assert [event.type for event in closed.rest()] == ["broker.bye"]
    assert closed.ending == "clean"
    newcomer = Subscriber(connection, "news")
    broker.publish("news", "hello")
    assert sibling.data(1) == newcomer.data(1) == ["hello"]


@plain_and_tls
@pytest.mark.parametrize("leave, reason", [("close", "client_closed"), ("reset", "client_reset")])
def test_losing_the_connection_completes_all_of_its_streams(broker, protocol, leave, reason):
    connection = broker.connect(protocol)
    subscribe_many(connection, 5, "idle")
    subscribe_many(connection, 5)
    block_streams(broker, "news", 5)
    connection.ping()
    getattr(connection, leave)()
    assert end_reasons(broker.wait_live(0, timeout=3)) == {reason: 10}


def test_goaway_with_an_error_from_the_client_completes_all_of_its_streams(broker):
    connection = broker.connect("h2c")
    subscribe_many(connection, 10)
    connection.ping()
    with connection.frames() as frames:
        frames.close_connection(ErrorCodes.INTERNAL_ERROR)
    assert broker.wait_live(0, timeout=3)["completed"] == 10
    connection.wait_closed()


@plain_and_tls
def test_a_stopping_broker_sends_bye_on_every_stream_and_sends_goaway(broker, protocol):
    connection = broker.connect(protocol)
    subscribers = subscribe_many(connection, 5)
    broker.stop()
    for subscriber in subscribers:
        assert subscriber.until("broker.bye").json() == {"reason": "shutdown"}
        assert subscriber.rest() == [] and subscriber.ending == "clean"
    connection.wait_closed()
    # Some clients take GOAWAY as final, and would miss a broker.bye that came after it.
    assert (connection.goaway, connection.open_at_goaway) == (ErrorCodes.NO_ERROR, 0)


@pytest.mark.config(FAST_AUDIT)
def test_a_closed_window_blocks_its_own_stream_only(broker):
    blocked, sibling = subscribe_many(broker.connect("h2c"), 2)
    data = publish_numbered(broker, "news", 64, 16 << 10)
    assert sibling.data(64) == data
    wait_until(lambda: [(stream["id"], stream["cause"]) for stream in broker.admin.listing("stuck")]
               == [(blocked.stream_id, "h2_window")])
    assert blocked.data(64) == data


def test_a_stream_gets_exactly_as_many_bytes_as_its_window_allows(broker):
    connection = broker.connect("h2c", window=0)
    subscriber = Subscriber(connection, "news")
    subscriber.response.auto_window = False
    assert subscriber.status == 200
    data = publish_numbered(broker, "news", 10, 100)
    granted = 0
    for size in (1, 2, 97, 400):
        subscriber.response.grant(size)
        granted += size
        wait_until(lambda: subscriber.read() and len(subscriber.raw) >= granted)
        assert len(subscriber.raw) == granted
    with connection.frames() as frames:
        frames.update_settings({SettingCodes.INITIAL_WINDOW_SIZE: 1 << 20})
    assert subscriber.data(10) == data


@pytest.mark.config(FAST_AUDIT)
def test_a_closed_connection_window_blocks_every_stream_until_it_reopens(broker):
    connection = broker.connect("h2c", window=HUGE_WINDOW, connection_window=0)
    subscribers = subscribe_many(connection, 3)
    data = block_streams(broker, "news", 3)
    wait_until(lambda: [stream["cause"] for stream in broker.admin.listing("stuck")]
               == ["h2_window"] * 3)
    with connection.frames() as frames:
        frames.increment_flow_control_window(HUGE_WINDOW)
    for subscriber in subscribers:
        assert subscriber.data(len(data)) == data


@plain_and_tls
@pytest.mark.config(FAST_AUDIT)
def test_an_unread_socket_with_open_windows_is_stuck_as_not_reading(broker, protocol):
    connection = broker.connect(protocol, window=HUGE_WINDOW, receive_buffer=32 << 10)
    subscribers = subscribe_many(connection, 2)
    connection.pause()
    data = block_streams(broker, "news", 2)
    wait_until(lambda: [stream["cause"] for stream in broker.admin.listing("stuck")]
               == ["not_reading"] * 2)
    connection.resume()
    for subscriber in subscribers:
        assert subscriber.data(len(data)) == data


def test_streams_with_a_backlog_share_the_connection_fairly(broker):
    connection = broker.connect("h2c", window=HUGE_WINDOW, receive_buffer=32 << 10)
    subscribers = subscribe_many(connection, 4)
    latecomer = Subscriber(connection, "quiet")
    connection.pause()
    data = publish_numbered(broker, "news", 256, 8 << 10)
    broker.publish("quiet", "urgent")
    connection.resume()
    assert latecomer.data(1) == ["urgent"]
    for subscriber in subscribers:
        assert subscriber.data(len(data)) == data

    first_half = connection.arrivals[:len(connection.arrivals) // 2]
    shares = collections.Counter()
    for stream, size in first_half:
        shares[stream] += size
    assert shares.pop(latecomer.response.id) == len(latecomer.raw)
    assert min(shares.values()) > max(shares.values()) / 2


def test_a_stream_that_asks_for_priority_does_not_starve_its_sibling(broker):
    connection = broker.connect("h2c", window=HUGE_WINDOW, connection_window=0)
    subscribers = [Subscriber(connection, "news", headers={"priority": urgency})
                   for urgency in ("u=0", "u=7")]
    publish_numbered(broker, "news", 64, 8 << 10)

    def received(subscriber):
        return sum(size for stream, size in connection.arrivals if stream == subscriber.response.id)

    window = 65535
    for _ in range(128):
        connection.wait(lambda: sum(map(received, subscribers)) == window)
        connection.ping()  # By now the stream that was served has more to send.
        with connection.frames() as frames:
            frames.increment_flow_control_window(2000)
        window += 2000
    assert min(map(received, subscribers)) > window / 4


@pytest.mark.config({"liveness.heartbeat": "100ms", "liveness.peer_timeout": "1s"})
def test_ping_finds_a_dead_peer_whose_kernel_still_acknowledges(broker):
    dead, alive = broker.connect("h2c"), broker.connect("h2c")
    subscribe_many(dead, 3)
    survivor = Subscriber(alive, "news")
    dead.pause()
    assert end_reasons(broker.wait_live(1, timeout=0.1 + 1 + 2)) == {"peer_timeout": 3}
    assert alive.pings > 0
    broker.publish("news", "hello")
    assert survivor.data(1) == ["hello"]


@pytest.mark.config({"liveness.heartbeat": "100ms", "liveness.peer_timeout": "1s",
                     "liveness.stall_timeout": "2s"})
def test_a_ping_stuck_behind_a_zero_tcp_window_does_not_count_against_the_peer(broker):
    connection = broker.connect("h2c", window=HUGE_WINDOW, receive_buffer=4096)
    Subscriber(connection, "news")
    publish_numbered(broker, "news", 256, 16 << 10)
    connection.pause()
    publish_numbered(broker, "news", 64, 16 << 10)
    assert end_reasons(broker.wait_live(0)) == {"stalled": 1}


@pytest.mark.config({"liveness.heartbeat": "50ms", "liveness.peer_timeout": "1s"})
def test_a_reader_that_is_behind_is_not_cut_for_a_ping_that_it_has_yet_to_reach(broker):
    window_closed = broker.connect("h2c")
    buffered = broker.connect("h2c", window=HUGE_WINDOW, receive_buffer=32 << 10)
    subscribers = [Subscriber(connection, "news") for connection in (window_closed, buffered)]
    window_closed.pause()
    buffered.pause()
    data = block_streams(broker, "news", 2)
    # Now the whole backlog fits in the client's kernel, as the end of any backlog does.
    buffered.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, 2 << 20)
    holds_for(1.4, lambda: broker.stats()["streams"]["live"] == 2)
    window_closed.resume()
    assert subscribers[0].data(len(data)) == data


@pytest.mark.config({"liveness.stall_timeout": "1s"})
def test_streams_that_wait_their_turn_in_a_moving_connection_window_are_not_stalled(broker):
    connection = broker.connect("h2c", window=HUGE_WINDOW, connection_window=0)
    subscribers = subscribe_many(connection, 100)
    publish_numbered(broker, "news", 8, 16 << 10)

    def read_a_little():
        with connection.frames() as frames:
            frames.increment_flow_control_window(200)
        return not any(subscriber.ending for subscriber in subscribers)

    holds_for(1.3, read_a_little)
    assert broker.stats()["streams"]["live"] == 100
    assert end_reasons(broker.wait_live(0)) == {"stalled": 100}


@pytest.mark.config({"liveness.drain_timeout": "300ms"})
def test_draining_at_window_zero_ends_at_the_deadline_with_its_first_reason(broker):
    connection = broker.connect("h2c", window=0)
    subscriber = Subscriber(connection, "news")
    began = time.monotonic()
    broker.admin.call("close", topic="news")
    assert end_reasons(broker.wait_live(0, timeout=3)) == {"closed_by_admin": 1}
    assert time.monotonic() - began > 0.25
    assert subscriber.rest() == [] and subscriber.response.reset_code is not None
    connection.ping()


@pytest.mark.config({"limits.request_timeout": "1s", "limits.idle_timeout": "300ms"})
def test_a_connection_is_closed_in_time_once_it_has_no_streams(broker):
    unused, used = broker.connect("h2c"), broker.connect("h2")
    subscriber = Subscriber(used, "news")
    unused.wait_closed(timeout=5)
    holds_for(0.2, lambda: not used.closed)
    subscriber.reset()
    used.wait_closed(timeout=5)
    assert unused.goaway == used.goaway == ErrorCodes.NO_ERROR


def test_refused_requests_leave_the_connection_and_its_streams_alone(broker):
    connection = broker.connect("h2c")
    subscriber = Subscriber(connection, "news")
    for method, path, status in [("GET", "/nowhere", 404), ("GET", "/events", 400),
                                 ("PUT", "/events?topic=news", 405)]:
        response = connection.request(method, path)
        assert (response.status, bool(response.json()["error"]["message"])) == (status, True)
    with pytest.raises(ConnectionError, match="PROTOCOL_ERROR"):
        connection.request("GET", "/healthz", {":path": None})
    assert connection.request("HEAD", "/healthz").body == b""
    broker.publish("news", "hello")
    assert subscriber.data(1) == ["hello"]
