"""The outgoing process: when it runs, what it holds, and how it is replaced."""

import os
import signal

import pytest

from support import wait_until
from support.features.health import wait_degraded
from support.features.tokens import subscribe_status
from support.features.upgrades import upgrade
from support.processes import is_outgoing, read_proc


def outgoing_pid(broker):
    return next((pid for pid in broker.pids() if is_outgoing(pid)), None)


def test_it_runs_only_while_configured_and_alone_loads_libcurl(start_broker, provider):
    broker = start_broker(env={"SIGNING_SECRET": "in the environment"})
    assert not outgoing_pid(broker)
    broker.reload({"auth.issuers": [provider.setting()]})
    assert subscribe_status(broker, provider.token(), "user/ann/a") == 200
    pid = outgoing_pid(broker)
    assert [other for other in broker.pids() if "libcurl" in read_proc(other, "maps")] == [pid]
    assert "Seccomp:\t2" in read_proc(pid, "status")
    assert "SIGNING_SECRET" not in read_proc(pid, "environ")
    wait_until(lambda: list(broker.history_dir.glob("keys-*")))

    broker.reload({"auth.issuers": None})
    wait_until(lambda: pid not in broker.pids() and not list(broker.history_dir.glob("keys-*")))
    assert not broker.admin.call("health")["degraded"]


@pytest.mark.parametrize("signal_number", [
    signal.SIGKILL, pytest.param(signal.SIGSTOP, marks=pytest.mark.plain_only)])
def test_it_is_replaced_when_it_dies_or_hangs(start_broker, provider, signal_number):
    broker = start_broker({"auth.issuers": [provider.setting(refresh_interval="100ms")]})
    broker.wait_log("fetched a new key set")
    pid = outgoing_pid(broker)
    os.kill(pid, signal_number)
    assert subscribe_status(broker, provider.token(), "user/ann/a") == 200
    wait_degraded(broker, "outgoing_died")
    provider.kids = ["second"]
    wait_until(lambda: subscribe_status(broker, provider.token("second"), "user/ann/a") == 200)
    assert outgoing_pid(broker) not in (pid, None)


def test_an_upgrade_replaces_it_and_keeps_the_keys(start_broker, provider):
    broker = start_broker({"auth.issuers": [provider.setting()]})
    subscriber = broker.subscribe("user/ann/a", token=provider.token())
    pid = outgoing_pid(broker)
    provider.is_down = True
    upgrade(broker)
    wait_until(lambda: outgoing_pid(broker) not in (pid, None) and pid not in broker.pids())
    assert subscribe_status(broker, provider.token(), "user/ann/a") == 200
    broker.publish("user/ann/a", "hello")
    assert subscriber.data(1) == ["hello"]
