"""Scenarios for upgrades in place."""

import statistics
import time
from functools import partial

from bench import Metrics, RunFailed
from bench.scenarios.broker import DEFAULT_HISTORY_MIB, HISTORY_TOPICS, fill_history
from bench.servers import HTTP1
from bench.trial import Scenario, Trial

UPGRADES = 10
STREAMS = 10_000
LIVE_TOPICS = 100


def upgrades(trial: Trial, history_mib: int) -> Metrics:
    """The load generator fails the run if a stream ends, an event is missing or a publish fails.

    The pause is the longest time from when a probe's event was due until it was delivered. The
    probe publishes every millisecond.
    """
    history_mib, streams = trial.size(history_mib), trial.size(STREAMS)
    broker = trial.broker({"workers": 2, "history.max_bytes": f"{history_mib}MiB"})
    # This is more than the history holds, so that every further event evicts one.
    fill_history(broker, trial.load(), int(1.1 * (history_mib << 20)))
    steady, probe = trial.load(), trial.load()
    live = {"first_topic": HISTORY_TOPICS, "topics": LIVE_TOPICS}
    probed = {"first_topic": HISTORY_TOPICS + LIVE_TOPICS}
    steady.subscribe(broker, streams, HTTP1, **live)
    probe.subscribe(broker, 1, HTTP1, **probed)
    steady.call("publish", address=broker.address(), rate=200, window=4096, **live)

    pauses, durations = [], []
    for _ in range(UPGRADES):
        probe.call("publish", address=broker.admin_address, rate=1000, window=4096, **probed)
        time.sleep(trial.size(1000) / 1000)
        started = time.monotonic()
        if not broker.call("upgrade")["streams_kept"]:
            raise RunFailed("the broker restarted")
        durations.append(1000 * (time.monotonic() - started))
        pauses.append(probe.arrivals(probe.call("stop")["events"]).percentile_ms(100))

    delivered = steady.arrivals(steady.call("stop")["events"] * streams // LIVE_TOPICS)
    counts = broker.call("stats")["streams"]
    if counts["live"] != streams + 1 or counts["completed"]:
        raise RunFailed(f"streams were dropped: {counts}")
    return {
        "longest_pause_ms": max(pauses),
        "pause_ms": statistics.median(pauses),
        "upgrade_ms": statistics.median(durations),
        "slowest_delivery_ms": delivered.percentile_ms(100),
    }


SCENARIOS = [
    Scenario("upgrade", partial(upgrades, history_mib=DEFAULT_HISTORY_MIB), once=True),
    Scenario("upgrade-10x", partial(upgrades, history_mib=10 * DEFAULT_HISTORY_MIB), once=True),
]
