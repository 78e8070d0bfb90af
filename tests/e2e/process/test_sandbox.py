"""The workers' sandbox: a seccomp filter, no new privileges, and dropped capabilities."""

import shutil
from pathlib import Path

import pytest


def test_every_worker_runs_under_a_seccomp_filter_and_no_new_privileges(broker):
    def status(pid):
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
        return {name: value.strip() for name, value in (line.split(":", 1) for line in lines)}

    assert len(broker.worker_pids()) == 2
    for worker in map(status, broker.worker_pids()):
        assert (worker["NoNewPrivs"], worker["Seccomp"]) == ("1", "2")
        assert int(worker["Seccomp_filters"]) == int(status(broker.pid)["Seccomp_filters"]) + 1
        assert int(worker["CapPrm"], 16) & ~0b110 == 0  # at most the two that let root read files


@pytest.mark.plain_only
@pytest.mark.skipif(not shutil.which("valgrind"), reason="Valgrind is not installed")
def test_under_valgrind_a_worker_serves_and_warns_that_it_has_no_sandbox(start_broker):
    broker = start_broker({"workers": 1}, listeners=["plain"],
                          prefix=["valgrind", "--tool=none", "--trace-children=yes"])
    subscriber = broker.subscribe("a")
    broker.publish("a", "slowly")
    assert subscriber.data(1) == ["slowly"]
    assert "without the sandbox" in broker.log
