"""Reloading: what it changes, and what it must leave alone."""

import json
import os
import select
import signal
import socket
from pathlib import Path

import pytest

from support import PROTOCOLS, default_authority, reserve_port, wait_until
from support.features.tokens import mint


def announced_retry(broker):
    subscriber = broker.subscribe("probe")
    retry = subscriber.next_event().retry
    subscriber.close()
    return retry


def on_each_worker(broker, probe):
    """What probe() gives while each worker in turn is the only one that runs."""
    results = []
    for other in broker.worker_pids():
        with broker.paused(other):
            results.append(probe())
    return results


def certificate_name(broker):
    context = default_authority().client_context()
    with context.wrap_socket(broker.endpoints["tls"].socket(), server_hostname="localhost") as tls:
        return tls.getpeercert()["subject"][0][0][1]


def test_ten_reloads_while_publishing_drop_and_repeat_nothing(broker):
    subscribers = [broker.subscribe("numbers", protocol=protocol) for protocol in PROTOCOLS]
    processes, reloader = broker.pids(), broker.connect_admin()
    numbers = [str(number) for number in range(1, 1001)]
    for batch in range(10):
        broker.configure({"retry": f"{batch + 1}s"})
        reloader.send({"cmd": "reload"})
        for number in numbers[batch * 100:][:100]:
            broker.publish("numbers", number)
        assert reloader.receive()["ok"]

    broker.publish("numbers", "end")
    for subscriber in subscribers:
        assert subscriber.data(1001) == [*numbers, "end"]
    assert broker.pids() == processes
    assert broker.stats()["streams"]["opened"] == len(subscribers)


def test_sighup_reloads_and_a_replacement_worker_has_the_new_settings(start_broker):
    broker = start_broker({"workers": 1})
    broker.configure({"retry": "9s"})
    broker.process.send_signal(signal.SIGHUP)
    broker.wait_log("reloaded")
    assert announced_retry(broker) == 9000
    broker.kill_worker()
    assert announced_retry(broker) == 9000


def test_a_new_certificate_is_served_while_old_connections_go_on(broker):
    subscriber = broker.subscribe("news", protocol="h2")
    assert certificate_name(broker) == "localhost"
    for role, path in default_authority().issue(broker.folder, "renewed").items():
        Path(path).replace(broker.config["listen"][1]["tls"][role])

    broker.reload()

    assert on_each_worker(broker, lambda: certificate_name(broker)) == ["renewed"] * 2
    broker.publish("news", "hello")
    assert subscriber.data(1) == ["hello"]


def test_a_rotated_secret_file_admits_new_tokens_and_keeps_open_streams(make_broker):
    old, new = "o" * 32, "n" * 32
    broker = make_broker({"auth.keys": [{"alg": "HS256", "secret_file": "secret"}]})
    (broker.folder / "secret").write_text(old + "\n")
    broker.start()

    def subscribe(secret):
        return broker.subscribe("news", token=mint(["news"], key=secret))

    subscriber = subscribe(old)
    (broker.folder / "secret").write_text(new + "\n")
    broker.reload()

    assert on_each_worker(broker, lambda: (subscribe(old).status, subscribe(new).status)) == [
        (401, 200)] * 2
    broker.publish("news", "hello")
    assert subscriber.data(1) == ["hello"]


@pytest.mark.config({"workers": 1, "liveness.heartbeat": "1h", "limits.request_timeout": "1h"})
def test_shorter_timeouts_apply_even_to_streams_that_are_open(broker):
    subscriber = broker.subscribe("news", heartbeat="event")
    broker.reload({"liveness.heartbeat": "100ms", "limits.request_timeout": "200ms"})
    assert subscriber.until("broker.ping")

    # A connection that had sent nothing when its time ran out would get no response.
    with broker.paused(broker.worker_pids()[0]):
        slow = broker.endpoint().socket()
        slow.sendall(b"GET /healthz HT")
    assert slow.recv(12, socket.MSG_WAITALL) == b"HTTP/1.1 408"


@pytest.mark.config(open_publish=True)
def test_lower_limits_apply_to_what_comes_next(broker):
    subscribers = [broker.subscribe("a", "b") for _ in range(2)]
    broker.reload({"limits": {"streams": 1, "selectors": 1, "event_bytes": "1KiB"}})

    assert broker.subscribe("a").next_event().json() == {"reason": "overloaded"}
    assert broker.subscribe("a", "b").status == 400
    assert broker.request("POST", "/events?topic=a", body=b"x" * 1025).status == 413
    assert broker.admin.request("publish", topic="a", data="x" * 1025)["error"]["code"] == "too_large"
    broker.publish("b", "small")
    assert [subscriber.data(1) for subscriber in subscribers] == [["small"]] * 2


def test_a_refused_reload_names_the_cause_and_changes_nothing(broker):
    subscriber = broker.subscribe("news")
    plain, tls = broker.config["listen"]
    wrong_key = default_authority().issue(broker.folder, "other")["key"]
    good = broker.config_file.read_text()

    def assert_refused(code, named):
        error = broker.admin.request("reload")["error"]
        assert error["code"] == code and named in error["message"]
        assert (announced_retry(broker), certificate_name(broker)) == (2000, "localhost")

    for key, value, code, named in [
        ("limits", {"selectors": "many"}, "bad_config", "limits.selectors"),
        ("listen", [plain, {**tls, "tls": {**tls["tls"], "key": wrong_key}}], "bad_config",
         "other.key"),
        ("listen", [{"address": f"127.0.0.1:{reserve_port()}"}, tls], "restart_required", "listen"),
        ("listen", [tls, plain], "restart_required", "order"),
        ("workers", 3, "restart_required", "workers"),
        ("history", {"dir": "elsewhere"}, "restart_required", "history.dir"),
    ]:
        broker.config_file.write_text(json.dumps({**json.loads(good), "retry": "9s", key: value}))
        assert_refused(code, named)
    broker.config_file.write_text(good[:len(good) // 2])
    assert_refused("bad_config", "broker.json")
    broker.config_file.unlink()
    assert_refused("bad_config", "broker.json")

    broker.publish("news", "hello")
    assert subscriber.data(1) == ["hello"]


def test_reloads_that_overlap_are_all_answered_and_the_last_file_wins(broker):
    clients = [broker.connect_admin() for _ in range(8)]
    for number, client in enumerate(clients, 1):
        new_file = broker.folder / "new_file"
        new_file.write_text(json.dumps({**broker.config, "retry": f"{number}s"}))
        new_file.replace(broker.config_file)
        client.send({"cmd": "reload"})
    assert [client.receive()["ok"] for client in clients] == [True] * 8
    assert on_each_worker(broker, lambda: announced_retry(broker)) == [8000] * 2


def test_a_file_that_is_slow_to_read_does_not_hold_up_publishing(broker):
    subscriber, reloader = broker.subscribe("news"), broker.connect_admin()
    broker.config_file.unlink()
    os.mkfifo(broker.config_file)
    with broker.config_file.open("r+b", buffering=0) as pipe:
        reloader.send({"cmd": "reload"})
        pipe.write(json.dumps({**broker.config, "retry": "9s"}).encode())
        # Once the pipe is empty, the broker has read it and waits for the end.
        wait_until(lambda: not select.select([pipe], [], [], 0)[0])
        broker.publish("news", "hello")
        assert subscriber.data(1) == ["hello"]
    assert reloader.receive()["ok"] and announced_retry(broker) == 9000
