"""Running under systemd: socket activation, status notifications and the watchdog."""

import contextlib
import fcntl
import signal
import socket
import threading
import time

import pytest

from support import DEADLINE, Admin, reserve_port, wait_until


class SocketHolder:
    """Holds listening sockets and passes them to each start of a broker, as socket units do."""

    def __init__(self, cleanup):
        self._cleanup = cleanup
        self._descriptors = []

    def hold(self, address):
        family = socket.AF_UNIX if isinstance(address, str) else socket.AF_INET
        with socket.create_server(address, family=family, backlog=1024) as low:
            # High numbers, so that moving them to 3 and onward overwrites none of them.
            held = socket.socket(fileno=fcntl.fcntl(low, fcntl.F_DUPFD_CLOEXEC, 100))
        self._descriptors.append(self._cleanup.enter_context(held).fileno())
        return held

    def start(self, broker):
        moves = " ".join(f"{to}<&{held}-" for to, held in enumerate(self._descriptors, 3))
        script = f'LISTEN_PID=$$ LISTEN_FDS={len(self._descriptors)} exec "$@" {moves}'
        broker.prefix = ["bash", "-c", script, "bash"]
        return broker.start(pass_fds=self._descriptors)


@pytest.fixture
def holder():
    with contextlib.ExitStack() as cleanup:
        yield SocketHolder(cleanup)


def test_inherited_sockets_are_matched_by_address_and_the_rest_are_bound(make_broker, holder):
    broker = make_broker(listeners=("plain", "tls", "unix"))
    stray = holder.hold(("127.0.0.1", reserve_port()))
    tls = holder.hold(broker.endpoints["tls"].address)
    (broker.folder / "link").symlink_to(".")
    holder.hold(str(broker.folder / "link" / "admin.sock"))
    holder.hold(broker.endpoints["plain"].address)
    holder.start(broker)

    subscribers = [broker.subscribe("news"), broker.subscribe("news", protocol="h2"),
                   broker.endpoints["unix"].subscribe("news")]
    broker.publish("news", "hello")
    assert [subscriber.data(1) for subscriber in subscribers] == [["hello"]] * 3
    assert broker.log.count("(inherited)") == 3
    assert f":{stray.getsockname()[1]}) matches no configured address" in broker.log
    assert tls.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
    assert tls.getsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT) == 16384


def publish_on_new_connection(broker, data):
    """A stopping broker waits 100 ms for the request of a client that it has accepted. So the
    publish must succeed if it was sent sooner than that. Returns whether it did succeed."""
    began = time.monotonic()
    with contextlib.closing(Admin(broker.admin_socket)) as admin:
        with contextlib.suppress(ConnectionError):
            admin.send({"cmd": "publish", "topic": "news", "data": data})
        was_late = time.monotonic() - began > 0.09
        with contextlib.suppress(ConnectionError, EOFError):
            if admin.receive()["ok"]:
                return True
    assert was_late, f"the publish of {data} was refused"
    return False


def test_a_restart_on_inherited_sockets_refuses_nobody_and_loses_nothing(make_broker, holder):
    broker = make_broker(listeners=("plain",))
    holder.hold(broker.endpoint().address)
    holder.hold(str(broker.admin_socket))
    holder.start(broker)
    sent, received, failures = [], [], []
    enough = threading.Event()

    def publish():
        while not enough.is_set():
            if publish_on_new_connection(broker, str(len(sent))):
                sent.append(str(len(sent)))

    def subscribe():
        cursor = None
        while "end" not in received:
            subscriber = broker.subscribe("news", replay="all", last_event_id=cursor)
            while "end" not in received and (event := subscriber.next_event()):
                if not event.type.startswith("broker."):
                    received.append(event.data)
            cursor = subscriber.last_event_id
            subscriber.close()

    def guarded(job):
        try:
            job()
        except Exception as failure:
            failures.append(failure)

    publisher, subscriber = (threading.Thread(target=guarded, args=[job], daemon=True)
                             for job in (publish, subscribe))
    publisher.start()
    subscriber.start()
    for _ in range(3):
        goal = len(sent) + 20
        wait_until(lambda: failures or len(received) > goal)
        broker.stop()
        holder.start(broker)
    enough.set()
    publisher.join()
    broker.publish("news", "end")
    subscriber.join()
    assert not failures
    assert received == [*sent, "end"]


@pytest.fixture
def manager(folder):
    """The socket that NOTIFY_SOCKET names."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(str(folder / "notify"))
        listener.settimeout(DEADLINE)
        yield listener


def notices_until(manager, start):
    """The assignments that arrive, up to the first that begins with `start`."""
    notices = []
    while not any(notice.startswith(start) for notice in notices):
        notices += manager.recv(4096).decode().splitlines()
    return notices


def test_systemd_is_notified_of_readiness_status_reloads_and_the_stop(make_broker, manager):
    broker = make_broker(env={"NOTIFY_SOCKET": manager.getsockname()}).start(wait=False)
    assert notices_until(manager, "READY=1") == ["READY=1"]
    assert broker.admin.call("health")["healthy"]

    broker.subscribe("news")
    notices_until(manager, "STATUS=1 stream")

    for text in broker.config_file.read_text(), "not JSON":
        broker.config_file.write_text(text)
        broker.process.send_signal(signal.SIGHUP)
        assert "RELOADING=1" in notices_until(manager, "READY=1")

    broker.endpoint().close_clients()
    broker.stop()
    notices_until(manager, "STOPPING=1")


def test_the_watchdog_is_fed_by_the_masters_loop_and_nothing_else(start_broker, manager):
    broker = start_broker(env={"NOTIFY_SOCKET": manager.getsockname(), "WATCHDOG_USEC": "200000"})
    for _ in range(3):
        notices_until(manager, "WATCHDOG=1")

    with broker.paused(broker.pid):
        manager.setblocking(False)
        with contextlib.suppress(BlockingIOError):
            notices_until(manager, "never")
        manager.settimeout(0.3)
        with pytest.raises(TimeoutError):
            manager.recv(4096)
    manager.settimeout(DEADLINE)
    notices_until(manager, "WATCHDOG=1")
    manager.close()  # The broker must get on without it.
