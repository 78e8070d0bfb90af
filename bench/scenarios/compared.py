"""Scenarios that put the same load on sse-broker and on its peers, Nchan and a Bun server."""

from collections.abc import Callable
from functools import partial
from typing import Any

from bench import Metrics
from bench.processes import memory, socket_memory, wait_until_quiet
from bench.servers import BROKER, BUN, HTTP1, HTTP1_TLS, HTTP2_TLS, NCHAN, Transport
from bench.trial import Scenario, Trial

# A stream holds on to nginx's pools and buffers, so Nchan gets small ones where streams last.
# Where requests come and go it keeps the default sizes, which cost it less CPU.
SMALL_POOLS = """
    connection_pool_size 256;
    request_pool_size 512;
    client_header_buffer_size 256;
    http2_pool_size 1k;
    ssl_buffer_size 1k;
"""
# The kernel may then merge Nchan's writes, at the price of holding events back.
NAGLE = SMALL_POOLS + "tcp_nodelay off;"


def idle(trial: Trial, streams: int, transport: Transport) -> Metrics:
    streams = trial.size(streams)
    server = trial.server(streams, transport, SMALL_POOLS)
    load = trial.load()
    # The first stream pages in code and sets up libraries, which is no cost of a stream.
    load.subscribe(server, 1, transport)
    wait_until_quiet(server.pids())
    before = memory(server.pids())
    with trial.measure(server):
        load.subscribe(server, streams, transport)
    after = memory(server.pids())
    kernel = socket_memory(server.tls_port if transport.tls else server.port)
    load.publish(server.address(), events=1)
    load.arrivals(streams + 1)
    return {
        "stream_bytes": (after.total - before.total) / streams,
        "total_mb": after.total / 1e6,
        "kernel_mb": kernel / 1e6,
    }


def broadcast(
    trial: Trial, streams: int, transport: Transport, tuning: str, publishing: dict[str, int]
) -> Metrics:
    server = trial.server(streams, transport, tuning)
    load = trial.load()
    load.subscribe(server, streams, transport, resume=1)
    load.publish(server.address(), events=2, audience=streams)
    load.arrivals(2 * streams)
    with trial.measure(server) as usage:
        arrivals = load.arrivals(streams * load.publish(server.address(), **publishing))
    return usage.per(arrivals.deliveries) | arrivals.metrics()


def burst(
    trial: Trial, window: int, transport: Transport = HTTP1, tuning: str = SMALL_POOLS
) -> Metrics:
    streams = trial.size(1000)
    publishing = {"window": window, "audience": streams, "milliseconds": trial.size(1500)}
    return broadcast(trial, streams, transport, tuning, publishing)


def paced(trial: Trial, transport: Transport) -> Metrics:
    """Five seconds, so that a pass of the audit falls within them."""
    events = trial.size(20) + 1
    publishing = {"rate": 4, "events": events, "window": events}
    return broadcast(trial, trial.size(10_000), transport, SMALL_POOLS, publishing)


def unicast(trial: Trial, publishers: int, window: int) -> Metrics:
    streams = trial.size(10_000)
    server = trial.server(streams)
    load = trial.load()
    load.subscribe(server, streams, topics=streams)
    publish = partial(
        load.publish, server.address(), topics=streams, publishers=publishers, window=window
    )
    load.arrivals(publish(events=streams))
    with trial.measure(server) as usage:
        arrivals = load.arrivals(publish(milliseconds=trial.size(2000)))
    return usage.per(arrivals.deliveries) | arrivals.metrics()


def answers(trial: Trial) -> Metrics:
    """Each answer has its own producer and reader, and 250 tokens. sse-broker takes it as one
    streamed POST, and Nchan, which has no such request, as a POST for each token."""
    count, tokens_per_second = trial.size(1000), 50
    server = trial.server(2 * count)
    load = trial.load()
    load.subscribe(server, count, topics=count)
    load.call("release")  # sse-broker ends each stream when its answer is finished
    with trial.measure(server) as usage:
        tokens = load.publish(
            server.address(),
            topics=count,
            publishers=count,
            in_turn=1,
            split=int(trial.server_name == BROKER),
            rate=count * tokens_per_second,
            events=count * trial.size(250),
        )
        arrivals = load.arrivals(tokens)
    return usage.per(arrivals.deliveries) | arrivals.metrics()


def churn(trial: Trial) -> Metrics:
    streams = trial.size(15_000)
    server = trial.server(2000)
    load = trial.load()
    load.call("churn", address=server.address(), streams=100, opening=32)
    with trial.measure(server) as usage:
        load.call("churn", address=server.address(), streams=streams, opening=32)
    return usage.per(streams)


def non_readers(trial: Trial) -> Metrics:
    """With clients that do not read, each event costs Nchan more than the last, and the whole run
    would take it many minutes and gigabytes. So publishing stops after seven seconds."""
    readers, event_bytes = 10, 4096
    events = trial.size(50_000_000) // event_bytes
    server = trial.server(110, broker_settings={"history.max_bytes": "4MiB"})
    load = trial.load()
    load.subscribe(server, 100, reading=0, bytes=event_bytes)
    load.subscribe(server, readers, bytes=event_bytes)
    before = memory(server.pids())
    with trial.measure(server):
        pace = {"rate": 2500, "window": 64, "milliseconds": 7000}
        published = load.publish(server.address(), events=events, bytes=event_bytes, **pace)
        arrivals = load.arrivals(readers * published)
    return arrivals.metrics() | {
        "unpublished_mb": (events - published) * event_bytes / 1e6,
        "growth_mb": (memory(server.pids()).total - before.total) / 1e6,
        "kernel_mb": socket_memory(server.port) / 1e6,
    }


def compared(name: str, run: Callable[..., Metrics], **arguments: Any) -> Scenario:
    return Scenario(name, partial(run, **arguments), (BROKER, NCHAN))


def with_bun(name: str, run: Callable[..., Metrics], **arguments: Any) -> Scenario:
    return Scenario(name, partial(run, **arguments), (BROKER, NCHAN, BUN))


SCENARIOS = [
    with_bun("idle", idle, streams=10_000, transport=HTTP1),
    compared("idle-h2", idle, streams=10_000, transport=HTTP2_TLS),
    compared("idle-tls", idle, streams=2000, transport=HTTP1_TLS),
    *(with_bun(f"burst-{window}", burst, window=window) for window in (64, 16, 4, 1)),
    compared("burst-nagle", burst, window=64, tuning=NAGLE),
    compared("burst-tls", burst, window=64, transport=HTTP1_TLS),
    compared("burst-h2", burst, window=64, transport=HTTP2_TLS),
    with_bun("paced", paced, transport=HTTP1),
    compared("paced-tls", paced, transport=HTTP1_TLS),
    compared("paced-h2", paced, transport=HTTP2_TLS),
    with_bun("unicast", unicast, publishers=4, window=32),
    with_bun("unicast-unpipelined", unicast, publishers=4, window=1),
    with_bun("unicast-many", unicast, publishers=64, window=1),
    compared("answers", answers),
    with_bun("churn", churn),
    compared("non-readers", non_readers),
]
