"""Scenarios for the topic index: memory and CPU with many topics or many tiny events."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from bench import Metrics, RunFailed
from bench.processes import memory, wait_until_quiet
from bench.scenarios.broker import DEFAULT_HISTORY_MIB
from bench.servers import Broker
from bench.trial import Scenario, Trial

TINY_EVENT_BYTES = 33  # the least that the load generator can check
# Enough of them to fill the default history about one and a half times.
TINY_EVENTS = 3_000_000
BUSY_TOPICS = 10_000


@contextmanager
def sample_memory(broker: Broker, samples: list[int]) -> Iterator[None]:
    """Samples the memory that the kernel cannot reclaim, which is what a memory limit must hold."""
    stop = threading.Event()

    def run() -> None:
        while not stop.wait(0.05):
            with suppress(OSError):
                samples.append(memory(broker.pids()).without_files)

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def million_topics(trial: Trial) -> Metrics:
    """One event on each topic, and then streams that resume on topics from all over the index."""
    topics = trial.size(1_000_000)
    broker = trial.broker({"workers": 2})
    cursor = broker.call("publish", topic="mark", data="")["id"]
    trial.load().publish(broker.admin_address, topics=topics, events=topics, window=1024)
    readers, batches = trial.size(100), 40
    load = trial.load()
    for first in range(0, topics, topics // batches):
        load.subscribe(broker, readers, first_topic=first, topics=readers, cursor=cursor)
        load.arrivals(readers)
        load.call("release")
        load = trial.load()
    wait_until_quiet(broker.pids())
    return {
        "without_files_mib": memory(broker.pids()).without_files / 2**20,
        "worker_mib": max(
            memory([worker["pid"]]).without_files for worker in broker.call("stats")["workers"]
        )
        / 2**20,
    }


def full_history(trial: Trial, new_topics: bool) -> Metrics:
    """Overfills the default history with tiny events, kills the broker, and starts it again."""
    events = trial.size(TINY_EVENTS)
    broker = trial.broker(
        {"workers": 2, "history.max_bytes": f"{trial.size(DEFAULT_HISTORY_MIB)}MiB"}
    )
    load = trial.load()
    topics = events if new_topics else BUSY_TOPICS
    samples: list[int] = []
    with sample_memory(broker, samples):
        with trial.measure(broker) as usage:
            load.publish(
                broker.admin_address,
                topics=topics,
                events=events,
                bytes=TINY_EVENT_BYTES,
                window=1024,
            )
        if broker.call("stats")["history"]["events"] >= events:
            raise RunFailed("the history was not full")
        load.call("release")
        load = trial.load()
        broker.kill()
        killed = time.monotonic()
        broker.start()
        load.subscribe(broker, 1)
        load.arrivals(load.publish(broker.admin_address, events=1))
        start_ms = 1000 * (time.monotonic() - killed)
        wait_until_quiet(broker.pids())
        samples.append(memory(broker.pids()).without_files)
    index_bytes = sum(path.stat().st_size for path in (trial.disk / "broker").glob("index*"))
    return usage.per(events) | {
        "peak_mib": max(samples) / 2**20,
        "index_mb": index_bytes / 1e6,
        "start_after_kill_ms": start_ms,
    }


SCENARIOS = [
    Scenario("million-topics", million_topics, once=True),
    Scenario("full-tiny-events", partial(full_history, new_topics=False), once=True),
    Scenario("full-new-topics", partial(full_history, new_topics=True), once=True),
]
