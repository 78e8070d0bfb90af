"""Graceful shutdown: every stream gets broker.bye, and no acknowledged event is lost."""

import os
import signal
import threading

import pytest

from support import PROTOCOLS, Parser, holds_for, wait_until


def block_a_stream(broker):
    """Opens a stream whose client reads nothing, and fills its connection."""
    connection = broker.connect(receive_buffer=4096)
    connection.open("GET", "/events?topic=flood")
    broker.admin.publish_all([("flood", "x" * 65536)] * 8)
    wait_until(lambda: broker.streams(state="blocked"))


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_every_stream_with_bye_and_a_jittered_retry(broker, signal_number):
    subscribers = [broker.subscribe("news", protocol=protocol) for protocol in PROTOCOLS * 2]
    os.killpg(broker.pid, signal_number)  # As a terminal does: the workers get it too.

    retries = set()
    for subscriber in subscribers:
        (bye,) = subscriber.rest()
        assert (bye.type, bye.json()) == ("broker.bye", {"reason": "shutdown"})
        assert subscriber.ending == "clean"
        retries.add(bye.retry)
        subscriber.close()
    assert broker.wait_exit() == 0
    assert len(retries) > 1 and None not in retries
    assert " error " not in broker.log and " warning " not in broker.log


def get_while_draining(broker, path, protocol="http/1.1"):
    """A draining worker waits only briefly for a request, so this one is there before the accept."""
    with broker.paused(broker.worker_pids()[0]):
        connection = broker.connect(protocol)
        if protocol == "h2c":
            read_head = connection.start("GET", path).wait_head
        else:
            connection.send_request("GET", path)
            read_head = connection.response
    return read_head().read_all()


@pytest.mark.config({"workers": 1, "liveness.drain_timeout": "30s"})
def test_a_draining_broker_fails_health_and_refuses_new_streams(broker):
    block_a_stream(broker)
    broker.process.terminate()

    wait_until(lambda: get_while_draining(broker, "/healthz").status == 503)
    assert not broker.connect_admin().call("health")["healthy"]
    for protocol in ("http/1.1", "h2c"):
        response = get_while_draining(broker, "/events?topic=news", protocol)
        [bye] = Parser().feed(response.body)
        assert (response.status, bye.json()) == (200, {"reason": "shutdown"})
    assert broker.admin.request("reload")["error"]["code"] == "unavailable"

    broker.endpoint().close_clients()
    assert broker.wait_exit() == 0


@pytest.mark.config({"workers": 1})
def test_a_drain_does_not_overtake_an_acknowledged_event(broker):
    subscriber = broker.subscribe("news")
    with broker.paused(broker.worker_pids()[0]):
        broker.publish("news", "last words")
        broker.process.terminate()
        wait_until(lambda: not broker.admin.call("health")["healthy"])
        # After this long a pause, the worker reads the drain command before the history.
        holds_for(0.5, lambda: broker.process.poll() is None)
    assert [event.type for event in subscriber.rest()] == ["message", "broker.bye"]
    assert broker.wait_exit() == 0


@pytest.mark.config({"liveness.drain_timeout": "200ms"})
def test_neither_a_non_reader_nor_a_stopped_worker_holds_up_the_exit(broker):
    block_a_stream(broker)
    busy = broker.streams()[0]["worker"]
    (idle,) = set(broker.worker_pids()) - {busy}
    with broker.paused(idle):
        broker.stop()
    assert f"worker {idle} has outlasted" in broker.log


@pytest.mark.config({"history.sync": "always"}, open_publish=True)
def test_a_drain_acknowledges_exactly_the_publishes_that_it_stores(broker):
    acknowledged = []

    def publish_until_refused(name, publish):
        try:
            for number in range(1_000_000):
                if not publish(f"{name} {number}"):
                    return
                acknowledged.append(f"{name} {number}")
        except (OSError, EOFError):
            pass

    admin, http = broker.connect_admin(), broker.connect()
    ways = {"admin": lambda data: admin.request("publish", topic="news", data=data)["ok"],
            "http": lambda data: http.request("POST", "/events?topic=news", None,
                                              data.encode()).status == 200}
    threads = [threading.Thread(target=publish_until_refused, args=way) for way in ways.items()]
    for thread in threads:
        thread.start()
    wait_until(lambda: {"admin 10", "http 10"} <= set(acknowledged))
    broker.stop()
    for thread in threads:
        thread.join()

    broker.start().publish("news", "end")
    *kept, end = broker.subscribe("news", replay="all").data(len(acknowledged) + 1)
    assert (sorted(kept), end) == (sorted(acknowledged), "end")
