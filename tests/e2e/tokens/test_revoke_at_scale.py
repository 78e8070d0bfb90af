"""Revocations at their documented limit."""

import itertools

from support import wait_until
from support.features.health import wait_degraded
from support.features.tokens import key_setting, mint, subscribe_status

LIMIT = 100_000
CLIENTS, PIPELINED = 100, 10


def subject(number):
    return f"{number:01024d}"


def test_the_most_revocations_of_the_longest_subjects_outlive_a_worker_and_a_restart(start_broker):
    broker = start_broker({"auth.keys": [key_setting()], "workers": 1})
    # Revocations from different clients share an fsync.
    admins = [broker.connect_admin() for _ in range(CLIENTS)]
    requests = ({"cmd": "revoke", "subject": subject(number)} for number in range(LIMIT))
    for _ in range(LIMIT // CLIENTS // PIPELINED):
        for admin in admins:
            admin.send(*itertools.islice(requests, PIPELINED))
        assert all(admin.receive()["ok"] for admin in admins for _ in range(PIPELINED))
    assert broker.admin.request("revoke", subject="one more")["error"]["code"] == "unavailable"
    wait_degraded(broker, "revocations_full")
    broker.admin.call("revoke", subject=subject(7), **{"for": "1h"})

    def assert_enforced():
        # The request waits in the listener's queue, so it is the first that a new worker serves.
        assert [subscribe_status(broker, mint(["a"], sub=name))
                for name in (subject(LIMIT - 1), subject(0), "one more")] == [401, 401, 200]

    broker.kill_worker()
    assert_enforced()
    wait_until(lambda: broker.admin.call("health")["healthy"])
    broker.restart()
    assert_enforced()
