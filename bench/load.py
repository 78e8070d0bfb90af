"""Drives one process of the load generator; `build/bench/load --help` lists its commands."""

import json
import subprocess
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import Any

from bench import OUTPUT, Metrics, RunFailed
from bench.processes import LOAD_CORE, pinned
from bench.servers import HTTP1, Server, Transport


@dataclass
class Arrivals:
    """The deliveries that the load generator has received and checked."""

    deliveries: int = 0
    reads: int = 0
    latencies_us: Counter[int] = field(default_factory=Counter)

    def __add__(self, other: "Arrivals") -> "Arrivals":
        return Arrivals(
            self.deliveries + other.deliveries,
            self.reads + other.reads,
            self.latencies_us + other.latencies_us,
        )

    def percentile_ms(self, percent: float) -> float:
        seen = 0
        for latency, count in sorted(self.latencies_us.items()):
            seen += count
            if seen * 100 >= self.deliveries * percent:
                return latency / 1000
        raise RunFailed("nothing was delivered")

    def metrics(self) -> Metrics:
        return {
            "p50_ms": self.percentile_ms(50),
            "p99_ms": self.percentile_ms(99),
            "max_ms": self.percentile_ms(100),
            "events_per_read": self.deliveries / self.reads,
        }


class Load:
    """Any fault that the process finds raises RunFailed from the next call."""

    def __init__(self, stack: ExitStack, source_block: int) -> None:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        command = [str(OUTPUT / "load"), str(source_block)]
        self.process = stack.enter_context(pinned(command, LOAD_CORE, **pipes))
        self.replies = stack.enter_context(open(self.process.stdout.fileno(), closefd=False))
        self.arrivals(0)

    def call(self, command: str, **options: int | str) -> dict[str, Any]:
        words = [command, *(f"{key}={value}" for key, value in options.items())]
        with suppress(BrokenPipeError):  # it has exited, and its last line says why
            self.process.stdin.write(" ".join(words).encode() + b"\n")
        line = self.replies.readline()
        reply: dict[str, Any] = json.loads(line or '{"error":"the load generator died"}')
        if "error" in reply:
            raise RunFailed(reply["error"])
        return reply

    def subscribe(
        self, server: Server, streams: int, transport: Transport = HTTP1, **options: int | str
    ) -> None:
        self.call(
            "subscribe",
            address=server.address(transport),
            streams=streams,
            tls=int(transport.tls),
            http2=transport.http2,
            **options,
        )

    def publish(self, address: str, **options: int | str) -> int:
        """Returns the number of events, once all are acknowledged."""
        self.call("publish", address=address, **options)
        return int(self.call("finish")["events"])

    def arrivals(self, deliveries: int, heartbeats: int = 0) -> Arrivals:
        """Waits for exactly this many deliveries since the previous call."""
        reply = self.call("report", deliveries=deliveries, heartbeats=heartbeats)
        return Arrivals(reply["deliveries"], reply["reads"], Counter(dict(reply["latencies"])))
