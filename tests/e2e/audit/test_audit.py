"""The audit reports stuck and leaked streams with the right cause, and reports no others."""

import socket
import sys

import pytest

from support import (Subscriber, abort, block_streams, end_reasons, holds_for, publish_numbered,
                     wait_until)

FAST_AUDIT = {"workers": 1, "liveness.audit_interval": "20ms", "liveness.stuck_after": "400ms"}


def causes(broker, cmd):
    return {row["id"]: row["cause"] for row in broker.admin.listing(cmd)}


def assert_no_leak_is_reported(broker):
    """The audit takes a little over a second to confirm a leak."""
    holds_for(1.5, lambda: broker.stats()["streams"]["leaked_total"] == 0)


@pytest.mark.config({**FAST_AUDIT, "liveness.audit_interval": "1h"})
def test_a_stalled_worker_shows_at_once_without_waiting_for_a_pass(broker):
    stream_id = broker.subscribe("a").stream_id
    [worker] = broker.worker_pids()
    with broker.paused(worker):
        row = broker.wait_listed("stuck", stream_id)
        assert (row["verdict"], row["cause"]) == ("stuck", "worker_stalled")
        stats, health = broker.stats(), broker.admin.call("health")
        assert stats["streams"]["stuck"] == 1 and stats["workers"][0]["loop_age_ms"] >= 400
        assert not health["healthy"] and str(worker) in health["problems"][0]
    wait_until(lambda: not broker.stats()["streams"]["stuck"])
    wait_until(lambda: broker.admin.call("health")["healthy"])
    assert broker.stats()["audit"]["passes"] == 1

    broker.reload({"liveness.audit_interval": "10ms"})
    wait_until(lambda: broker.stats()["audit"]["passes"] > 3)


@pytest.mark.config(FAST_AUDIT, listeners=("plain", "ipv6", "unix"))
def test_clients_that_leave_a_stopped_worker_show_as_leaked_and_are_counted_once(broker):
    broker.expect_leaks = True
    staying, leaving = [], []
    for endpoint in broker.endpoints.values():
        staying.append(endpoint.subscribe("a"))
        leaving += [endpoint.subscribe("a"), endpoint.subscribe("a")]
    stuck = {subscriber.stream_id: "worker_stalled" for subscriber in staying}
    leaked = {subscriber.stream_id: "socket_gone" for subscriber in leaving}
    with broker.paused(broker.worker_pids()[0]):
        for closer, resetter in zip(leaving[::2], leaving[1::2]):
            closer.close()
            resetter.reset()
        wait_until(lambda: causes(broker, "leaked") == leaked)
        assert causes(broker, "stuck") == stuck
        passes = broker.stats()["audit"]["passes"]
        wait_until(lambda: broker.stats()["audit"]["passes"] > passes + 3)
        counts = broker.stats()["streams"]
        assert (counts["stuck"], counts["leaked"], counts["leaked_total"]) == (3, 6, 6)
        assert "6 streams are leaked" in str(broker.admin.call("health")["problems"])

    assert broker.wait_live(3)["leaked_total"] == 6
    assert causes(broker, "ended") == leaked
    broker.publish("a", "still here")
    assert [subscriber.data(1) for subscriber in staying] == [["still here"]] * 3


@pytest.mark.config(FAST_AUDIT, listeners=("plain", "unix"))
def test_among_thousands_of_sockets_exactly_the_dead_ones_are_found(broker):
    """With this many, the audit asks the kernel for all sockets at once, not one by one."""
    broker.expect_leaks = True
    clients = [broker.endpoints[name].socket() for name in ["plain"] * 1500 + ["unix"] * 100]
    for number, client in enumerate(clients):
        client.sendall(b"GET /events?topic=%d HTTP/1.0\r\n\r\n" % number)
    broker.wait_live(len(clients))
    dead = range(0, len(clients), 13)
    with broker.paused(broker.worker_pids()[0]):
        for number in dead:
            if number % 2:
                abort(clients[number])
            else:
                clients[number].shutdown(socket.SHUT_WR)
        wait_until(lambda: broker.stats()["streams"]["leaked"] >= len(dead))
        assert sorted(int(row["topics"][0]) for row in broker.admin.listing("leaked")) == list(dead)
    assert broker.wait_live(len(clients) - len(dead))["leaked_total"] == len(dead)


@pytest.mark.config({**FAST_AUDIT, "liveness.stuck_after": "1m"})
def test_a_worker_paused_for_less_than_stuck_after_causes_no_leak_report(broker):
    subscriber = broker.subscribe("a")
    with broker.paused(broker.worker_pids()[0]):
        subscriber.reset()
        assert_no_leak_is_reported(broker)
    assert end_reasons(broker.wait_live(0)) == {"client_reset": 1}


@pytest.mark.config(FAST_AUDIT)
def test_a_non_reader_is_stuck_even_if_its_backlog_is_too_small_to_block_the_worker(broker):
    subscriber = Subscriber(broker.connect(receive_buffer=2048), "a")
    stream_id = subscriber.stream_id
    data = publish_numbered(broker, "a", 1, 10_000)
    row = wait_until(lambda: [row for row in broker.admin.listing("stuck")
                              if row["cause"] == "not_reading"])[0]
    assert (row["id"], row["state"]) == (stream_id, "streaming")
    broker.reload({"liveness.audit_interval": "1h"})
    assert subscriber.data(1) == data
    wait_until(lambda: not broker.admin.listing("stuck"))


def test_an_unreachable_client_is_distinguished_from_a_non_reader(start_broker, namespace):
    """The worker sees a full socket in both cases."""
    broker = start_broker(FAST_AUDIT, namespace=namespace)
    present, vanishing = broker.subscribe("a"), broker.subscribe("a")
    expected = {present.stream_id: "not_reading", vanishing.stream_id: "not_reading"}
    data = block_streams(broker, "a", 2)
    wait_until(lambda: causes(broker, "stuck") == expected)
    [row] = broker.streams(id=vanishing.stream_id)
    namespace.drop_packets(int(row["peer"].rpartition(":")[2]))
    wait_until(lambda: causes(broker, "stuck") == {**expected, row["id"]: "unacknowledged"})
    namespace.restore_packets()
    assert present.data(len(data)) == vanishing.data(len(data)) == data
    wait_until(lambda: not causes(broker, "stuck"))


def test_a_unix_client_in_another_namespace_is_not_reported_as_leaked(start_broker, namespace):
    broker = start_broker(FAST_AUDIT, listeners=("unix",))
    with namespace.socket(socket.AF_UNIX) as client:
        client.connect(broker.endpoints["unix"].address)
        client.sendall(b"GET /events?topic=a HTTP/1.0\r\n\r\n")
        broker.wait_live(1)
        assert_no_leak_is_reported(broker)


@pytest.mark.plain_only
def test_without_netlink_the_audit_reports_that_it_cannot_ask_the_kernel(start_broker):
    without_netlink = """
import ctypes, errno, os, socket, struct, sys
seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
ALLOW, REFUSE, EQUALS = 0x7fff0000, 0x50000 | errno.EAFNOSUPPORT, 4
rules = ctypes.c_void_p(seccomp.seccomp_init(ALLOW))
family_is_netlink = struct.pack("IIQQ", 0, EQUALS, socket.AF_NETLINK, 0)
call = seccomp.seccomp_syscall_resolve_name(b"socket")
assert seccomp.seccomp_rule_add_array(rules, REFUSE, call, 1, family_is_netlink) == 0
assert seccomp.seccomp_load(rules) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""
    broker = start_broker(FAST_AUDIT, prefix=[sys.executable, "-c", without_netlink])
    subscriber = broker.subscribe("a")
    assert broker.stats()["audit"]["kernel"] == "unavailable"
    broker.wait_log("kernel cannot be asked")
    assert_no_leak_is_reported(broker)
    assert broker.stats()["audit"]["passes"] > 1 and broker.streams(id=subscriber.stream_id)
