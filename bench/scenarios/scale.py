"""The scenarios of `make bench-scale`: many streams, a reconnect storm, and growth in cost."""

import time
from functools import partial

from bench import Metrics, RunFailed
from bench.load import Arrivals, Load
from bench.processes import memory, socket_memory
from bench.servers import HTTP1, HTTP2, Broker, Transport
from bench.trial import Scenario, Trial

CONNECTIONS_PER_LOAD = 12_500  # well within a limit of 20,000 descriptors


def open_streams(
    trial: Trial, broker: Broker, streams: int, transport: Transport = HTTP1
) -> dict[Load, int]:
    """Opens streams on one topic from as many processes as needed. Returns each one's count."""
    most = CONNECTIONS_PER_LOAD * (transport.http2 or 1)
    loads = {trial.load(): min(most, streams - first) for first in range(0, streams, most)}
    for load, share in loads.items():
        load.subscribe(broker, share, transport)
    return loads


def slowest_reply_ms(broker: Broker, command: str) -> float:
    slowest = 0.0
    for _ in range(10):
        started = time.monotonic()
        broker.call(command)
        slowest = max(slowest, time.monotonic() - started)
    return 1000 * slowest


def hold(trial: Trial, streams: int, transport: Transport, workers: int) -> Metrics:
    streams = trial.size(streams)
    broker = trial.broker({"workers": workers})
    loads = open_streams(trial, broker, streams, transport)
    with trial.measure(broker) as holding:
        for load, share in loads.items():
            load.arrivals(0, heartbeats=share)
    replies = {f"{name}_ms": slowest_reply_ms(broker, name) for name in ("stats", "stuck")}

    next(iter(loads)).publish(broker.address(), events=1)
    arrivals = sum((load.arrivals(share) for load, share in loads.items()), Arrivals())
    stats = broker.call("stats")
    if stats["streams"]["live"] != streams or stats["streams"]["completed"]:
        raise RunFailed(f"not all {streams} streams were held: {stats['streams']}")
    shares = [worker["streams"] for worker in stats["workers"]]
    return replies | {
        "broadcast_ms": arrivals.percentile_ms(100),
        "holding_percent": 100 * holding.server_cpu_seconds / holding.seconds,
        "total_mb": memory(broker.pids()).total / 1e6,
        "kernel_mb": socket_memory(broker.port) / 1e6,
        "imbalance_percent": 100 * (max(shares) * workers / streams - 1),
    }


def storm(trial: Trial) -> Metrics:
    clients, missed, live_streams = trial.size(15_000), 100, 100
    broker = trial.broker({})
    live, returning = trial.load(), trial.load()
    cursor = broker.call("publish", topic="mark", data="")["id"]
    returning.publish(broker.address(), first_topic=1, events=missed)
    live.subscribe(broker, live_streams)
    before = live.arrivals(live_streams * live.publish(broker.address(), rate=100, events=100))

    with trial.measure(broker) as usage:
        live.call("publish", address=broker.address(), rate=100, window=4096)
        returning.subscribe(broker, clients, first_topic=1, cursor=cursor, opening=clients)
        returning.arrivals(clients * missed)
        during = live.arrivals(live_streams * live.call("stop")["events"])
    return usage.per(clients) | {
        "caught_up_ms": 1000 * usage.seconds,
        "calm_p99_ms": before.percentile_ms(99),
        "p99_ms": during.percentile_ms(99),
    }


def growth(
    trial: Trial,
    streams: int = 1000,
    topics: int = 10_000,
    history: int = 100_000,
    workers: int = 1,
) -> Metrics:
    """The cost of an event to one of `streams`, and of resuming a quiet topic, on a broker that
    retains `history` events on `topics` other topics."""
    streams, topics, history = trial.size(streams), trial.size(topics), trial.size(history)
    events, resumes = trial.size(100_000), trial.size(2000)
    quiet_topic, first_busy_topic = streams, streams + 1
    broker = trial.broker({"workers": workers})
    load = trial.load()
    cursor = broker.call("publish", topic="mark", data="")["id"]
    fill = partial(load.publish, broker.admin_address, window=1024)
    fill(first_topic=first_busy_topic, topics=topics, events=history)
    fill(first_topic=quiet_topic, events=1)

    load.subscribe(broker, streams, topics=streams)
    publish = partial(load.publish, broker.address(), topics=streams, publishers=4, window=32)
    load.arrivals(publish(events=streams))
    with trial.measure(broker) as delivering:
        load.arrivals(publish(events=events))
    with trial.measure(broker) as resuming:
        load.subscribe(broker, resumes, first_topic=quiet_topic, cursor=cursor)
        load.arrivals(resumes)
    return delivering.per(events) | {"resume_cpu_us": resuming.per(resumes)["cpu_us"]}


def one_at_a_time(trial: Trial, workers: int) -> Metrics:
    """The cost of an event to one of 1,000 streams, if its publisher waits for each answer."""
    streams, events = trial.size(1000), trial.size(10_000)
    broker = trial.broker({"workers": workers})
    load = trial.load()
    load.subscribe(broker, streams, topics=streams)
    publish = partial(load.publish, broker.address(), topics=streams, publishers=1, window=1)
    load.arrivals(publish(events=streams))
    with trial.measure(broker) as delivering:
        load.arrivals(publish(events=events))
    return delivering.per(events)


SCENARIOS = [
    Scenario("hold-tcp", partial(hold, streams=100_000, transport=HTTP1, workers=8), once=True),
    Scenario("hold-h2", partial(hold, streams=1_000_000, transport=HTTP2, workers=2), once=True),
    Scenario("storm", storm),
    Scenario("growth-base", growth),
    Scenario("growth-topics", partial(growth, topics=100_000)),
    Scenario("growth-streams", partial(growth, streams=10_000)),
    Scenario("growth-history", partial(growth, history=1_000_000)),
    *(Scenario(f"growth-workers-{count}", partial(growth, workers=count)) for count in (2, 4, 8)),
    *(Scenario(f"one-at-a-time-{count}", partial(one_at_a_time, workers=count)) for count in (1, 8)),
]
