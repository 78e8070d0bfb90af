"""The broker notices each way in which a client can leave: FIN, RST, or silence."""

import socket
import time

import pytest

from support import assert_idle, block_streams, end_reasons, publish_numbered, wait_until

NO_HEARTBEATS = {"liveness.heartbeat": "1h"}
HEARTBEAT, PEER_TIMEOUT = 0.2, 2.0
FAST_AUDIT = {"liveness": {"heartbeat": "200ms", "peer_timeout": "2s", "stuck_after": "300ms",
                           "audit_interval": "50ms"}}


def local_port(subscriber):
    return subscriber.connection.socket.getsockname()[1]


@pytest.mark.config(NO_HEARTBEATS)
def test_fin_half_close_and_reset_are_noticed_with_nothing_to_write(broker, protocol):
    def half_close(connection):
        socket.socket.shutdown(connection.socket, socket.SHUT_WR)  # Beneath TLS, if there is any.

    baseline = broker.descriptors()
    for leave, reason in [(lambda connection: connection.close(), "client_closed"),
                          (half_close, "client_closed"),
                          (lambda connection: connection.reset(), "client_reset")]:
        subscriber = broker.subscribe("news", protocol=protocol)
        stream_id = subscriber.stream_id
        leave(subscriber.connection)
        assert broker.end_reason(stream_id, timeout=3) == reason
    assert broker.wait_live(0)["completed"] == 3
    wait_until(lambda: broker.descriptors() == baseline, timeout=3)


@pytest.mark.plain_only
@pytest.mark.config(NO_HEARTBEATS)
def test_idle_blocked_and_departed_clients_cost_no_cpu(broker):
    for protocol in ("http/1.1", "https", "h2c", "h2"):
        broker.subscribe("idle", protocol=protocol)
        broker.subscribe("idle", protocol=protocol).connection.reset()
        broker.subscribe("flood", protocol=protocol)
    block_streams(broker, "flood", 4)
    assert_idle(broker.pids(), seconds=0.5, cpu_limit=0.1)


@pytest.mark.parametrize("protocol, busy", [("http/1.1", False), ("http/1.1", True),
                                            ("h2", False), ("h2c", True)])
def test_a_vanished_peer_is_listed_as_stuck_and_then_ends_as_peer_timeout(
        start_broker, namespace, protocol, busy):
    broker = start_broker(FAST_AUDIT, namespace=namespace)
    vanishing, bystander = (broker.subscribe(topic, protocol=protocol) for topic in ("a", "b"))
    stream_id = vanishing.stream_id

    namespace.drop_packets(local_port(vanishing))
    vanished = time.monotonic()
    if busy:
        publish_numbered(broker, "a", 64, 16 << 10)
    wait_until(lambda: [row["cause"] for row in broker.admin.listing("stuck", id=stream_id)]
               == ["unacknowledged"])
    assert broker.end_reason(stream_id) == "peer_timeout"
    assert PEER_TIMEOUT / 2 < time.monotonic() - vanished < HEARTBEAT + PEER_TIMEOUT + 2

    broker.publish("b", "hello")
    assert bystander.data(1) == ["hello"]
    assert end_reasons(broker.wait_live(1)) == {"peer_timeout": 1}


def test_a_peer_that_returns_within_peer_timeout_loses_nothing(start_broker, namespace):
    broker = start_broker({**FAST_AUDIT, "liveness.peer_timeout": "30s"}, namespace=namespace)
    subscriber = broker.subscribe("news")
    stream_id = subscriber.stream_id
    namespace.drop_packets(local_port(subscriber))
    data = publish_numbered(broker, "news", 10)
    broker.wait_listed("stuck", stream_id)
    namespace.restore_packets()
    assert subscriber.data(10) == data
    wait_until(lambda: broker.streams()[0]["verdict"] == "ok")


@pytest.mark.config({**NO_HEARTBEATS, "liveness.stall_timeout": "500ms"})
def test_a_mix_of_endings_gives_each_stream_one_reason(broker):
    def subscribe(topic, protocols=("http/1.0", "http/1.1", "https", "h2c", "h2")):
        subscribers = [broker.subscribe(topic, protocol=protocol) for protocol in protocols * 2]
        assert all(subscriber.stream_id for subscriber in subscribers)
        return subscribers

    stalled, closed = subscribe("flood"), subscribe("closed")
    publish_numbered(broker, "flood", 64, 16 << 10)
    assert broker.admin.call("close", topic="closed")["closed"] == 10
    for subscriber in subscribe("leaving"):
        subscriber.close()
    for subscriber in subscribe("leaving"):
        subscriber.connection.reset()
    for subscriber in subscribe("leaving", ("h2c", "h2")):
        subscriber.reset()

    expected = {"stalled": len(stalled), "closed_by_admin": len(closed), "client_closed": 10,
                "client_reset": 10, "h2_reset": 4}
    counts = broker.wait_live(0)
    assert end_reasons(counts) == expected
    ended = broker.admin.listing("ended")
    assert len({stream["id"] for stream in ended}) == len(ended) == counts["opened"]
