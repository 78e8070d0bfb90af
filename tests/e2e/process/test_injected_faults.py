"""Allocations and file calls fail at random under load. Afterwards the broker has recovered, and
every subscriber has every acknowledged event once and in order, or was told of a gap."""

import errno
import itertools
import os

import pytest

from support import wait_until
from support.clients.background_clients import ClientThreads, Publisher, ResumingSubscriber
from support.features.delivery import assert_delivers
from support.features.health import wait_degraded, wait_healthy

SEED = int(os.environ.get("CHAOS_SEED", "1"))
# workers_dying lasts until a worker has lived twice as long as the last, which may be a minute.
RECOVERY_SECONDS = 130
TOPICS = ["c/a", "c/b", "d"]
FAULTS = {
    "master_allocations": lambda faults, seed: faults.allocation_failures(
        process="master", one_in=15, seed=seed),
    "worker_allocations": lambda faults, seed: faults.allocation_failures(
        process="worker", one_in=40, seed=seed),
    "writes": lambda faults, seed: faults.io_errors("write", one_in=10, seed=seed),
    "full_disk": lambda faults, seed: faults.io_errors(
        "write", "create", error=errno.ENOSPC, one_in=10, seed=seed),
    "master_file_calls": lambda faults, seed: faults.io_errors(
        "open", "read", "write", "truncate", "rename", "remove", process="master", one_in=8,
        seed=seed),
    "worker_file_calls": lambda faults, seed: faults.io_errors("open", "read", process="worker"),
    "syncs": lambda faults, seed: faults.io_errors("sync", one_in=20, seed=seed),
}


class PatientPublisher(Publisher):
    RETRIED_CODES = (*Publisher.RETRIED_CODES, "storage_full")


class GapCountingSubscriber(ResumingSubscriber):
    gaps = 0

    def on_gap(self, event):
        self.gaps += 1


def assert_complete(subscriber, sent):
    received = [(event_id, data) for event_id, data in subscriber.received if data != "last"]
    assert all(event_id in sent and sent[event_id].data == data for event_id, data in received)
    assert len(set(received)) == len(received)
    wanted = {event.id for event in sent.values() if subscriber.wants(event.topics)}
    assert subscriber.gaps or {event_id for event_id, _ in received} == wanted


@pytest.mark.parametrize("fault", FAULTS)
def test_no_acknowledged_event_is_lost_in_silence_and_the_broker_recovers(start_broker, faults,
                                                                          fault, soak):
    broker = start_broker({"history.sync": "always" if fault == "syncs" else "periodic"},
                          open_publish=True, env=faults.env)
    # A process may give up a channel for lack of memory; the worker is then replaced.
    broker.expect_worker_deaths = "allocations" in fault
    publishers = [PatientPublisher(broker, via, TOPICS, SEED + number)
                  for number, via in enumerate(("admin", "http/1.1", "h2c"))]
    subscribers = [GapCountingSubscriber(broker, protocol, selectors, SEED)
                   for protocol, selectors in (("http/1.1", ["*"]), ("h2c", ["c/*"]),
                                               ("http/1.0", ["d", "c/a"]))]
    hits = 3000 if soak else 60
    rounds, goal = 1, {"syncs": hits // 20, "worker_file_calls": 1}.get(fault, hits)
    # No worker can start under this fault, so dead ones are replaced between short rounds.
    if fault == "worker_allocations":
        rounds, goal = 40 if soak else 4, 15
    with ClientThreads(subscribers) as subscribing:
        wait_until(lambda: all(subscriber.cursor for subscriber in subscribers))
        with ClientThreads(publishers) as publishing:
            for number in range(rounds):
                if number > 0:
                    wait_healthy(broker, timeout=RECOVERY_SECONDS)
                with FAULTS[fault](faults, SEED + number) as rule:
                    wait_until(lambda: publishing.check() and subscribing.check() and rule.hits >= goal,
                               timeout=1000 if soak else 60)
        wait_healthy(broker, timeout=RECOVERY_SECONDS)
        workers = broker.worker_pids()
        # A background sync that began during the fault may still fail one more publish.
        last = wait_until(lambda: broker.admin.request("publish", topic=TOPICS, data="last").get("id"))
        wait_until(lambda: subscribing.check() and all(last in each.ids for each in subscribers))
    assert broker.worker_pids() == workers and "died of signal" not in broker.log
    assert broker.log.count("degraded (history_unwritable)") <= 1 + broker.stats()["uptime_ms"] / 1e4
    # A worker that only has to try a read again has not degraded.
    assert "degraded" in broker.log or fault == "worker_file_calls"

    sent = {event.id: event for publisher in publishers for event in publisher.acknowledged}
    for subscriber in subscribers:
        assert_complete(subscriber, sent)
    broker.kill()
    replay = broker.start().subscribe("*", replay="all")
    stored = list(itertools.takewhile(lambda event: event.data != "last",
                                      iter(lambda: replay.take(1)[0], None)))
    if any(event.type == "broker.gap" for event in stored):
        assert "degraded (history_damaged)" in broker.log
        return
    assert sorted(event.id for event in stored) == sorted(sent)
    for publisher in publishers:
        assert [sent[event.id] for event in stored
                if sent[event.id].via == publisher.via] == publisher.acknowledged


def test_workers_that_cannot_start_for_lack_of_memory_are_retried_slowly(start_broker, faults):
    broker = start_broker({"workers": 1}, env=faults.env)
    with faults.allocation_failures(process="worker"):
        broker.kill_worker()
        assert not wait_degraded(broker, "workers_dying")["healthy"]
        broker.wait_log("the next one starts in 200 ms")
    assert_delivers(broker)
    assert "out_of_memory" in broker.log
