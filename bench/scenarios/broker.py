"""Scenarios for what sse-broker alone has: the admin socket, history, the audit and the cluster."""

import os
import signal
import statistics
import time
from functools import partial

from bench import Metrics, RunFailed
from bench.load import Load
from bench.processes import memory, wait_until, wait_until_quiet
from bench.scenarios.scale import open_streams
from bench.servers import Broker
from bench.trial import Scenario, Trial

DEFAULT_HISTORY_MIB = 256
HISTORY_TOPICS = 10_000


def publishing(trial: Trial, source: Broker, destination: Broker) -> Metrics:
    """Publishes on one broker's admin socket, to a subscriber of the same broker or another."""
    load = trial.load()
    load.subscribe(destination, 1)
    publish = partial(load.publish, source.admin_address)
    load.arrivals(publish(events=100))
    paced = load.arrivals(publish(rate=200, events=trial.size(200), window=256))
    with trial.measure(source) as one_by_one:
        singly = load.arrivals(publish(milliseconds=trial.size(500)))
    with trial.measure(source) as usage:
        pipelined = load.arrivals(publish(window=256, milliseconds=trial.size(1500)))
    return usage.per(pipelined.deliveries) | {
        "unpipelined_per_second": singly.deliveries / one_by_one.seconds,
        "p50_ms": paced.percentile_ms(50),
        "p99_ms": paced.percentile_ms(99),
    }


def admin_publishing(trial: Trial, sync: str) -> Metrics:
    broker = trial.broker({"history.sync": sync})
    return publishing(trial, broker, broker)


def cluster(trial: Trial) -> Metrics:
    settings = {"redis.url": trial.redis().url}
    first, second = (trial.broker(settings, name=name) for name in ("node-1", "node-2"))
    return publishing(trial, first, second)


def audit(trial: Trial) -> Metrics:
    """Measures two whole passes of the audit, with the pauses between them."""
    broker = trial.broker({"workers": 8})
    open_streams(trial, broker, trial.size(100_000))

    def await_passes(count: int) -> None:
        goal = broker.call("stats")["audit"]["passes"] + count
        for _ in range(1200):
            if broker.call("stats")["audit"]["passes"] >= goal:
                return
            time.sleep(0.1)
        raise RunFailed("the audit does not finish its passes")

    await_passes(1)
    before, started = broker.call("stats"), time.monotonic()
    with trial.measure(broker) as usage:
        await_passes(2)
        after, seconds = broker.call("stats"), time.monotonic() - started
    if after["audit"]["kernel"] != "ok" or after["streams"]["leaked_total"]:
        raise RunFailed(
            f"the audit could not ask the kernel, or saw leaks: {after['audit']} {after['streams']}"
        )
    return {
        "audit_percent": (after["audit"]["cpu_us"] - before["audit"]["cpu_us"]) / 1e4 / seconds,
        "tree_percent": 100 * usage.server_cpu_seconds / usage.seconds,
        "pass_ms": after["audit"]["pass_ms"],
        "longest_slice_ms": after["audit"]["longest_slice_cpu_us"] / 1000,
        "longest_slice_wall_ms": after["audit"]["longest_slice_us"] / 1000,
    }


def listings(trial: Trial) -> Metrics:
    """Times the pages that the status page asks for. Each of them reads every stream."""
    broker = trial.broker({"workers": 8})
    open_streams(trial, broker, trial.size(100_000))

    def page_ms(**fields: object) -> float:
        times = []
        for _ in range(9):
            started = time.monotonic()
            broker.call("streams", limit=50, **fields)
            times.append(1000 * (time.monotonic() - started))
        return statistics.median(times)

    return {
        "oldest_first_ms": page_ms(sort="age"),
        "newest_first_ms": page_ms(sort="age", reverse=True),
        "search_ms": page_ms(sort="age", search="matches nothing"),
    }


def fill_history(broker: Broker, load: Load, max_bytes: int) -> None:
    """Fills the history to 95% of its limit, so that nothing is evicted."""
    publish = partial(load.publish, broker.admin_address, topics=HISTORY_TOPICS, window=1024)
    sample = publish(events=HISTORY_TOPICS)
    event_bytes = broker.call("stats")["history"]["bytes"] / sample
    publish(events=int(0.95 * max_bytes / event_bytes) - sample)


def restart_once(trial: Trial, broker: Broker, topic: int) -> Metrics:
    leaving, arriving = trial.load(), trial.load()
    leaving.subscribe(broker, trial.size(1000), first_topic=topic)
    leaving.call("release")
    signalled = time.monotonic()
    broker.stop()
    stopped = time.monotonic()
    broker.start()
    arriving.subscribe(broker, 1, first_topic=topic)
    arriving.arrivals(arriving.publish(broker.admin_address, first_topic=topic, events=1))
    delivered = time.monotonic()
    wait_until_quiet(broker.pids())
    used = memory(broker.pids())
    arriving.call("release")
    return {
        "start_ms": 1000 * (delivered - stopped),
        "pause_ms": 1000 * (delivered - signalled),
        "total_mb": used.total / 1e6,
        "without_files_mb": used.without_files / 1e6,
    }


def recover_once(trial: Trial, broker: Broker, topic: int) -> Metrics:
    """Kills a worker, and then every process, with events that the saved index does not cover."""

    def deliver() -> float:
        arriving = trial.load()
        arriving.subscribe(broker, 1, first_topic=topic)
        arriving.arrivals(arriving.publish(broker.admin_address, first_topic=topic, events=1))
        delivered = time.monotonic()
        arriving.call("release")
        return delivered

    trial.load().publish(
        broker.admin_address, topics=HISTORY_TOPICS, window=1024, events=trial.size(50_000)
    )
    worker = broker.pids()[-1]
    os.kill(worker, signal.SIGKILL)
    worker_killed = time.monotonic()
    wait_until(lambda: worker not in broker.pids(), "the worker to die")
    replaced = deliver()
    broker.kill()
    killed = time.monotonic()
    broker.start()
    return {
        "worker_ms": 1000 * (replaced - worker_killed),
        "start_after_kill_ms": 1000 * (deliver() - killed),
    }


def restart(trial: Trial, history_mib: int) -> Metrics:
    """Filling takes long, so one history serves for three restarts."""
    history_mib = trial.size(history_mib)
    broker = trial.broker({"workers": 2, "history.max_bytes": f"{history_mib}MiB"})
    fill_history(broker, trial.load(), history_mib << 20)
    starts = [restart_once(trial, broker, HISTORY_TOPICS + turn) for turn in range(3)]
    history = broker.call("stats")["history"]
    for turn, start in enumerate(starts):
        start |= recover_once(trial, broker, HISTORY_TOPICS + len(starts) + turn)
    medians = {name: statistics.median(start[name] for start in starts) for name in starts[0]}
    return medians | {"history_mb": history["bytes"] / 1e6, "history_events": history["events"]}


def compaction(trial: Trial) -> Metrics:
    """Live delivery while a deletion makes the broker rewrite every segment of a full history."""
    history_mib, live_streams = trial.size(DEFAULT_HISTORY_MIB), 100
    broker = trial.broker({"history.max_bytes": f"{history_mib}MiB", "history.erase_within": "1s"})
    fill_history(broker, trial.load(), history_mib << 20)
    segments = list((trial.disk / "broker").glob("*.log"))
    segment_bytes = sum(path.stat().st_size for path in segments)
    live = trial.load()
    live.subscribe(broker, live_streams, first_topic=HISTORY_TOPICS)
    publishing = {"first_topic": HISTORY_TOPICS, "rate": 200, "window": 4096}
    calm = live.arrivals(live_streams * live.publish(broker.address(), events=200, **publishing))

    live.call("publish", address=broker.address(), **publishing)
    started = time.monotonic()
    broker.call("delete", topic="t0")  # it has events in every full segment
    wait_until(lambda: sum(path.exists() for path in segments) <= 1, "the compaction")
    seconds = time.monotonic() - started
    during = live.arrivals(live_streams * live.call("stop")["events"])
    return {
        "rewritten_mb": segment_bytes / 1e6,
        "compaction_ms": 1000 * seconds,
        "calm_p99_ms": calm.percentile_ms(99),
        "p99_ms": during.percentile_ms(99),
    }


SCENARIOS = [
    Scenario("admin-periodic", partial(admin_publishing, sync="periodic")),
    Scenario("admin-always", partial(admin_publishing, sync="always")),
    Scenario("cluster", cluster),
    Scenario("audit", audit, once=True),
    Scenario("listings", listings, once=True),
    Scenario("compaction", compaction),
    Scenario("restart", partial(restart, history_mib=DEFAULT_HISTORY_MIB), once=True),
    Scenario("restart-10x", partial(restart, history_mib=10 * DEFAULT_HISTORY_MIB), once=True),
]
