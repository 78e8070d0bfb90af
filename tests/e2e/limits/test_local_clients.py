"""Clients of the admin socket, the publish socket and admin.http are bounded in total, so that they
cannot take the master's memory or descriptors, or lock an operator out."""

import contextlib
import select
import socket

import pytest

from support import descriptor_count, holds_for, memory_bytes, wait_until
from support.features.delivery import assert_delivers
from support.features.health import wait_degraded

UNFINISHED = b'{"ref":7,"cmd":"publish","topic":"t","data":"'


@pytest.fixture
def start(start_broker, folder):
    def start_with_publish_socket(settings=None, **options):
        path = folder / "publish.sock"
        broker = start_broker({"workers": 1, "admin.publish_socket": str(path), **(settings or {})},
                              listeners=("plain",), **options)
        return broker, lambda: broker.connect_admin(path)

    return start_with_publish_socket


class NonReaders:
    """Clients that repeat a request whose reply repeats its long `ref`, and read no reply."""

    def __init__(self, clients, ref_bytes):
        line = b'{"cmd":"finish","ref":"%s"}\n' % (b"x" * ref_bytes)
        self._clients, self._block = clients, memoryview(line * max(1, 100_000 // len(line)))
        self._offsets = {client.socket: 0 for client in clients}

    def send_until_blocked(self):
        """Returns once the broker reads from none of them, which may also be because it is slow."""
        offsets, block = self._offsets, self._block
        while ready := select.select([], list(offsets), [], 0.3)[1]:
            for each in ready:
                try:
                    offsets[each] = (offsets[each] + each.send(block[offsets[each]:])) % len(block)
                except ConnectionError:
                    del offsets[each]

    def send_until_one_is_disconnected(self):
        def is_one_disconnected():
            self.send_until_blocked()
            return any(map(is_disconnected, self._clients))

        wait_until(is_one_disconnected)


def is_disconnected(client):
    poller = select.poll()
    poller.register(client.socket, select.POLLHUP)
    return bool(poller.poll(0))


@pytest.mark.parametrize("count, ref_bytes, most_mib", [(100, 4000, 100), (100, 3 << 20, 500)])
def test_clients_that_never_read_share_a_memory_budget(start, variant, count, ref_bytes, most_mib):
    broker, connect = start({"liveness.stuck_after": "1s"})
    clients = NonReaders([connect() for _ in range(count)], ref_bytes)
    clients.send_until_blocked()
    assert connect().publish("t", "still served") and broker.stats()
    clients.send_until_one_is_disconnected()
    assert variant != "release" or memory_bytes(broker.pid, ["VmHWM"]) < most_mib << 20
    assert "did not read its replies" in str(wait_degraded(broker, "local_clients_limited"))


def test_only_a_client_that_is_blocked_by_its_unread_replies_times_out(start):
    broker, connect = start({"liveness.stall_timeout": "300ms"})
    idle, behind, blocked = connect(), connect(), connect()
    idle.send(UNFINISHED)
    behind.send(*[{"cmd": "finish", "ref": "x" * 4000}] * 200)
    NonReaders([blocked], 4000).send_until_one_is_disconnected()
    assert all(behind.receive() for _ in range(200))
    idle.send(b'short"}\n')
    assert idle.receive()["ok"]


def test_lines_that_never_end_stop_large_publishes_only_for_a_while(start):
    broker, connect = start({"liveness.stuck_after": "500ms"})
    clients = [connect() for _ in range(300)]
    for client in clients:
        client.send(UNFINISHED + b"x" * 1_000_000)
    publisher = connect()
    wait_until(lambda: publisher.request("publish", topic="t", data="x" * 1_000_000)["ok"])
    assert "did not finish" in str(wait_degraded(broker, "local_clients_limited"))
    clients[0].send(b'"}\n')
    reply = clients[0].receive()
    assert (reply["ref"], reply["error"]["code"]) == (7, "unavailable")
    assert clients[0].publish("t", "the connection is still usable")


def test_idle_clients_leave_descriptors_for_publishing_ssectl_and_a_new_worker(start):
    broker, connect = start(prefix=["prlimit", "--nofile=1024"], admin_http=True)
    publisher = connect()
    with contextlib.ExitStack() as browsers:
        for _ in range(1020):
            for connect_once in (connect, broker.connect_admin):
                last = wait_until(lambda: connect_unless_queue_is_full(connect_once))
        for _ in range(100):
            browsers.enter_context(socket.create_connection(broker.endpoints["admin"].address))
        assert last.request("publish", topic="t", data="x")["error"]["code"] == "unavailable"
        assert connect().receive()["error"]["code"] == "unavailable"
        assert descriptor_count(broker.pid) < 900

        assert publisher.publish("t", "the first publish opens files")
        assert "too many clients" in broker.ssectl("health").stdout
        assert broker.endpoints["admin"].request("GET", "/metrics").status == 200
        broker.kill_worker()
        assert_delivers(broker)
        broker.reload()
    assert "out_of_descriptors" not in broker.log


def connect_unless_queue_is_full(connect):
    with contextlib.suppress(BlockingIOError):
        return connect()


def test_an_operator_only_client_may_publish_once_there_is_room(start):
    broker, _ = start(prefix=["prlimit", "--nofile=128"])
    clients = [broker.connect_admin()]
    while clients[-1].request("publish", topic="t", data="x")["ok"]:
        clients.append(broker.connect_admin())
    holds_for(0.1, lambda: clients[-1].call("health"))
    clients[0].close()
    wait_until(lambda: clients[-1].request("publish", topic="t", data="x")["ok"])


def test_a_long_backlog_of_requests_lets_other_clients_have_a_turn(start):
    broker, connect = start()
    busy, other = connect(), connect()
    assert busy.publish("t", "connected") and other.publish("t", "connected")
    with broker.paused(broker.pid):
        busy.send(b"\n" * 60_000, {"cmd": "publish", "topic": "t", "data": "behind the backlog"})
        other.send({"cmd": "publish", "topic": "t", "data": "alone"})
    assert broker.subscribe("t", replay="all").data(4)[2:] == ["alone", "behind the backlog"]
