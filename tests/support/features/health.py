"""Waiting for the degradations that `health` and the log report."""

from ..waiting import wait_until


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
