"""Scenarios for replays: what they cost, and how much they delay a live stream."""

import selectors
import socket
import statistics
import time
from contextlib import ExitStack
from functools import partial

from bench import Metrics, RunFailed
from bench.scenarios.broker import DEFAULT_HISTORY_MIB, HISTORY_TOPICS, fill_history
from bench.servers import Broker
from bench.trial import Scenario, Trial

CAUGHT_UP = b"event: broker.caught_up\n"
EVENT_START = b"\ndata: 0"  # the load generator's data starts with a zero; a control event's does not
GAP = b"event: broker.gap\n"


class Replay:
    """One client that replays every topic, and counts what it is sent."""

    def __init__(self, broker: Broker, kind: str) -> None:
        self.kind = kind
        self.socket = socket.create_connection(("127.0.0.1", broker.port), timeout=60)
        request = f"GET /events?topic=*&replay={kind}&caught_up=event HTTP/1.0\r\n\r\n"
        self.socket.sendall(request.encode())
        self.counts = dict.fromkeys((CAUGHT_UP, EVENT_START, GAP), 0)
        self._tail = b""

    def read(self) -> bool:
        """Reads once. Returns whether the replay is over."""
        data = self.socket.recv(1 << 18)
        if not data:
            raise RunFailed("a replay was cut off")
        text = self._tail + data
        for marker in self.counts:
            self.counts[marker] += text.count(marker) - self._tail.count(marker)
        self._tail = text[-len(CAUGHT_UP) :]
        return self.counts[CAUGHT_UP] > 0


def keep_replaying(broker: Broker, kinds: list[str], seconds: float) -> Metrics:
    """Runs one replay of each kind for this long, and starts each again when it is over."""
    replays: list[Replay] = []
    with ExitStack() as stack:
        ready = stack.enter_context(selectors.DefaultSelector())

        def start(kind: str) -> None:
            replays.append(Replay(broker, kind))
            ready.register(stack.enter_context(replays[-1].socket), selectors.EVENT_READ, replays[-1])

        for kind in kinds:
            start(kind)
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            for key, _ in ready.select(1):
                if key.data.read():
                    ready.unregister(key.fileobj)
                    key.data.socket.close()
                    start(key.data.kind)
    return {
        "replayed_per_second": sum(each.counts[EVENT_START] for each in replays) / seconds,
        "most_gaps": max(each.counts[GAP] for each in replays),
    }


def replay_beside_live(trial: Trial) -> Metrics:
    """100 clients replay a full history, which evicts at every publish, beside a live stream."""
    history_mib = trial.size(DEFAULT_HISTORY_MIB)
    broker = trial.broker({"history.max_bytes": f"{history_mib}MiB"})
    live = trial.load()
    fill_history(broker, live, int(1.2 * (history_mib << 20)))
    live.subscribe(broker, 1, first_topic=HISTORY_TOPICS)
    with trial.measure(broker):
        live.call("publish", address=broker.address(), first_topic=HISTORY_TOPICS, rate=200, window=4096)
        replayed = keep_replaying(broker, ["all", "all", "all", "latest"] * 25, trial.size(10_000) / 1000)
        during = live.arrivals(live.call("stop")["events"])
    return replayed | {"p99_ms": during.percentile_ms(99), "max_ms": during.percentile_ms(100)}


def replay_latest(trial: Trial, topics: int, history: int) -> Metrics:
    """The cost of each value in `replay=latest`, when `history` events are retained."""
    topics, history = trial.size(topics), trial.size(history)
    broker = trial.broker({"history.max_bytes": "1GiB"})
    trial.load().publish(broker.admin_address, topics=topics, events=history, window=1024)
    repeats, costs = max(1, trial.size(200_000) // topics), []
    for _ in range(3):
        with trial.measure(broker) as usage:
            for _ in range(repeats):
                replay = Replay(broker, "latest")
                with replay.socket:
                    while not replay.read():
                        pass
                if (replay.counts[EVENT_START], replay.counts[GAP]) != (topics, 0):
                    raise RunFailed(f"a replay of {topics} topics gave {replay.counts}")
        costs.append(usage.per(repeats * topics)["cpu_us"])
    return {"cpu_us": statistics.median(costs)}


SCENARIOS = [
    Scenario("replay-beside-live", replay_beside_live, once=True),
    Scenario("latest", partial(replay_latest, topics=1000, history=200_000)),
    Scenario("latest-topics", partial(replay_latest, topics=100_000, history=200_000)),
    Scenario("latest-history", partial(replay_latest, topics=1000, history=2_000_000)),
]
