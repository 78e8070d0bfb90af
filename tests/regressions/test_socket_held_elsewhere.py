"""epoll goes on reporting a closed descriptor while anything else holds its socket, as lsof and
`ss -p` do for a moment. The worker must not then be handed the connection that it has freed."""

import ctypes
import os
from pathlib import Path

import pytest

from support import assert_idle, wait_until

PIDFD_GETFD = 438


def descriptors(pid):
    return {int(link.name) for link in Path(f"/proc/{pid}/fd").iterdir()}


def borrow(pid, descriptor):
    process = os.pidfd_open(pid)
    copy = ctypes.CDLL(None, use_errno=True).syscall(PIDFD_GETFD, process, descriptor, 0)
    os.close(process)
    if copy < 0:
        pytest.skip(f"pidfd_getfd: {os.strerror(ctypes.get_errno())}")
    return open(copy, "rb", buffering=0)


@pytest.mark.config({"workers": 1})
def test_a_closed_connection_is_forgotten_though_another_process_holds_its_socket(broker):
    [worker] = broker.worker_pids()
    if not os.access(f"/proc/{worker}/fd", os.R_OK):
        pytest.skip("the worker's descriptors are hidden from this user")
    bystander = broker.subscribe("news")
    before = descriptors(worker)
    leaving = broker.subscribe("news")
    [descriptor] = descriptors(worker) - before
    with borrow(worker, descriptor):
        leaving.connection.close()
        wait_until(lambda: descriptor not in descriptors(worker))
        assert_idle([worker], seconds=0.3, cpu_limit=0.1)
        broker.publish("news", "hello")
        assert bystander.data(1) == ["hello"]
