"""While calls on the history folder block, the master goes on answering, and says what is wrong."""

import socket

import pytest

from support import holds_for, wait_until
from support.features.delivery import SMALL_HISTORY, flood, received_so_far
from support.features.health import wait_degraded, wait_healthy, wait_recovered

QUICK = {"workers": 1, "liveness.stuck_after": "400ms"}


def send_publish(broker, data, topic="a"):
    client = broker.connect_admin()
    client.send({"cmd": "publish", "topic": topic, "data": data})
    return client


@pytest.mark.parametrize("sync", ["periodic", "always"])
def test_commands_and_the_heartbeat_go_on_and_waiting_publishes_follow(start_broker, faults, sync):
    broker = start_broker({**QUICK, "history.sync": sync}, env=faults.env)
    subscriber, closed = broker.subscribe("a"), broker.subscribe("b")
    broker.publish("a", "before")
    with faults.frozen_disk(files="*.log"):
        publishers = [send_publish(broker, "first")]
        health = wait_degraded(broker, "disk_stalled")
        assert not health["healthy"] and "history.dir does not respond" in str(health["problems"])
        publishers.append(send_publish(broker, "second"))
        assert broker.stats()["events"]["published"] == 1
        assert broker.admin.call("close", topic="b")["closed"] == 1
        assert [event.type for event in closed.rest()] == ["broker.bye"]
        # The disk has hung for longer than stuck_after, so this needs a heartbeat from since then.
        wait_until(lambda: broker.request("GET", "/healthz").status == 200)
        assert broker.subscribe("a", replay="all").data(1) == ["before"]
    assert all(publisher.receive()["ok"] for publisher in publishers)
    assert subscriber.data(3) == ["before", "first", "second"]
    wait_recovered(broker, "disk_stalled")
    wait_healthy(broker)


@pytest.mark.parametrize("call, files, is_first_write", [
    ("create", "*.log", True), ("sync", "*", True), ("write", "head", True),
    ("write", "head", False)])
def test_health_answers_whichever_call_of_a_publish_blocks(start_broker, faults, call, files,
                                                           is_first_write):
    broker = start_broker(QUICK, env=faults.env)
    earlier = [] if is_first_write else ["before"]
    broker.admin.publish_all(("a", data) for data in earlier)
    with faults.frozen_disk(call, files=files) as fault:
        publishers = [send_publish(broker, "first")]
        fault.wait_hit()
        wait_degraded(broker, "disk_stalled")
        publishers.append(send_publish(broker, "second"))
        broker.stats()
    assert all(publisher.receive()["ok"] for publisher in publishers)
    replay = broker.restart().subscribe("a", replay="all")
    assert received_so_far(broker, replay, "a") == [*earlier, "first", "second"]


def test_a_blocked_read_for_eviction_holds_up_no_committed_event(start_broker, faults):
    broker = start_broker({**QUICK, **SMALL_HISTORY}, env=faults.env)
    flood(broker)
    subscriber = broker.subscribe("a")
    with faults.frozen_disk("read", files="*.log", process="master") as fault:
        broker.publish("a", "x" * 1_000_000)
        fault.wait_hit()
        assert len(subscriber.data(1)[0]) == 1_000_000
        wait_degraded(broker, "disk_stalled")


def test_the_watchdog_is_fed_and_a_dead_worker_is_replaced(make_broker, faults, folder):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(folder / "notify"))
        manager.setblocking(False)

        def count_pings():
            pings = 0
            try:
                while True:
                    pings += manager.recv(4096) == b"WATCHDOG=1"
            except BlockingIOError:
                return pings

        broker = make_broker(QUICK, env={**faults.env, "NOTIFY_SOCKET": str(folder / "notify"),
                                         "WATCHDOG_USEC": "1000000"}).start()
        broker.publish("a", "before")
        with faults.frozen_disk() as fault:
            publisher = send_publish(broker, "during")
            fault.wait_hit()
            wait_degraded(broker, "disk_stalled")
            count_pings()
            wait_until(count_pings)
            broker.kill_worker()
            assert broker.subscribe("a", replay="all").data(1) == ["before"]
        assert publisher.receive()["ok"]


def test_a_stop_waits_for_the_disk_and_loses_nothing(start_broker, faults):
    broker = start_broker({**QUICK, "liveness.drain_timeout": "100ms"}, env=faults.env)
    broker.publish("a", "before")
    with faults.frozen_disk("write", files="*.log") as fault:
        publisher = send_publish(broker, "during")
        fault.wait_hit()
        broker.process.terminate()
        holds_for(0.8, lambda: broker.process.poll() is None and broker.stats())
    assert publisher.receive()["ok"]
    assert broker.wait_exit() == 0
    assert broker.start().subscribe("a", replay="all").data(2) == ["before", "during"]
