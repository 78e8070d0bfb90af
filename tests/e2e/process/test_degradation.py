"""When the broker degrades it says so in the log and in `health`, and again when it recovers."""

import contextlib
import errno
import re
import resource
import socket

from support import REPO, wait_until
from support.features.delivery import assert_delivers
from support.features.health import wait_degraded, wait_recovered


def test_a_worker_that_gets_no_memory_at_all_can_still_report_it(start_broker, faults):
    broker = start_broker({"workers": 1}, env=faults.env)
    assert_delivers(broker)
    with faults.allocation_failures(process="worker") as fault:
        for count in range(1, 6):
            with socket.create_connection(broker.endpoint().address):
                fault.wait_hit(count)
        health = wait_degraded(broker, "out_of_memory")
    assert not health["healthy"]
    assert f"worker {broker.worker_pids()[0]}: memory cannot be allocated" in health["problems"][0]
    wait_recovered(broker, "out_of_memory")
    assert broker.admin.call("health")["healthy"]
    assert broker.log.count("(out_of_memory)") == 2
    assert_delivers(broker)


def test_a_master_that_ran_out_of_memory_reports_it(start_broker, faults):
    broker = start_broker(env=faults.env)
    with faults.allocation_failures(process="master") as fault:
        broker.connect_admin()
        fault.wait_hit()
    assert not wait_degraded(broker, "out_of_memory")["healthy"]


def test_workers_that_keep_dying_are_reported_until_one_lasts(start_broker):
    broker = start_broker({"workers": 1})
    for _ in range(3):
        assert "workers_dying" not in broker.admin.call("health")["degraded"]
        broker.kill_worker()
        wait_until(broker.worker_pids)
    health = wait_degraded(broker, "workers_dying")
    assert not health["healthy"] and "3 in a row" in str(health["problems"])
    wait_recovered(broker, "workers_dying")


def test_a_stalled_worker_is_logged_even_if_nobody_asks(start_broker):
    broker = start_broker({"workers": 1, "liveness.stuck_after": "300ms"})
    with broker.paused(broker.worker_pids()[0]):
        broker.wait_log(r"degraded \(worker_stalled\)")
        assert len(wait_degraded(broker, "worker_stalled")["problems"]) == 1
    wait_recovered(broker, "worker_stalled")


def test_a_worker_that_cannot_follow_the_log_is_reported_and_loses_nothing(start_broker, faults):
    broker = start_broker({"workers": 1, "liveness.stuck_after": "500ms"}, env=faults.env)
    subscriber = broker.subscribe("a")
    # An event this large is not copied to shared memory, so the worker must open its segment.
    large = "x" * 100_000
    with faults.io_errors("open", files="*.log", error=errno.ENFILE, process="worker"):
        broker.publish("a", large)
        health = wait_degraded(broker, "worker_behind")
        assert not health["healthy"]
    assert subscriber.data(1) == [large]
    wait_recovered(broker, "worker_behind")


def test_a_worker_without_descriptors_is_a_warning(start_broker):
    broker = start_broker({"workers": 1})
    resource.prlimit(broker.worker_pids()[0], resource.RLIMIT_NOFILE, (40, 40))
    with contextlib.ExitStack() as clients:
        for _ in range(50):
            clients.enter_context(socket.create_connection(broker.endpoint().address))
        health = wait_degraded(broker, "out_of_descriptors")
        assert health["healthy"] and "not accepting connections" in health["warnings"][0]
        assert "warning: worker" in broker.ssectl("health").stdout


def test_dropped_log_lines_are_a_warning(make_broker):
    with open("/dev/full", "wb") as full:
        broker = make_broker().start(stderr=full)
    wait_until(lambda: "log_lines_dropped" in broker.admin.call("health")["degraded"])


def test_every_code_is_documented():
    codes = re.findall(r'X\(\w+, "(\w+)"', (REPO / "base/os/degradation.h").read_text())
    page = (REPO / "docs/reference/health.md").read_text()
    assert codes and sorted(codes) == sorted(re.findall(r"^\| `(\w+)` \| (?:yes|no) ", page, re.M))
