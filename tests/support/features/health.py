"""Waiting for what `health` and the log report."""

from ..waiting import DEADLINE, wait_until


def wait_healthy(*brokers, timeout=DEADLINE):
    for broker in brokers:
        wait_until(lambda: broker.admin.call("health")["healthy"], "a healthy broker", timeout)


def wait_problem(broker, words):
    wait_until(lambda: words in str(broker.admin.call("health")["problems"]), f"{words!r} in health")


def wait_degraded(broker, code):
    """Waits until both `health` and the log report the code. Returns the reply to `health`."""
    def reported():
        health = broker.admin.call("health")
        return code in health["degraded"] and health

    health = wait_until(reported, f"{code} in health")
    broker.wait_log(rf"degraded \({code}\)")
    return health


def wait_recovered(broker, code):
    wait_until(lambda: code not in broker.admin.call("health")["degraded"], f"{code} to end")
    broker.wait_log(rf"recovered \({code}\)")
