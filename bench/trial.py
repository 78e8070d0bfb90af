"""One run of one scenario against one server: fresh processes, folders and measurements."""

import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench import OUTPUT, Metrics, RunFailed
from bench.load import Load
from bench.processes import LOAD_CORE, cpu_seconds, pinned, wait_until_quiet
from bench.servers import BROKER, BUN, HTTP1, Broker, Bun, Nchan, Redis, Server, Transport

QUICK_DIVISOR = 20

PROFILERS = {
    "perf": "perf record --quiet --freq 2999 -g --output {output}.perf --pid {pids}",
    "strace": "strace --quiet=all --follow-forks -c --output {output}.strace --attach {pids}",
}


@dataclass(frozen=True)
class Scenario:
    name: str
    run: Callable[["Trial"], Metrics]
    servers: tuple[str, ...] = (BROKER,)
    once: bool = False  # too slow to repeat in every round


@dataclass
class Usage:
    """The time and CPU that a measured block took. Filled in when the block ends."""

    seconds: float = 0
    server_cpu_seconds: float = 0
    load_cpu_seconds: float = 0

    def per(self, operations: int) -> Metrics:
        return {
            "cpu_us": self.server_cpu_seconds * 1e6 / operations,
            "per_second": operations / self.seconds,
            "server_busy_percent": 100 * self.server_cpu_seconds / self.seconds,
            "load_busy_percent": 100 * self.load_cpu_seconds / self.seconds,
        }


class Trial(ExitStack):
    """A context manager. On exit it stops everything that it started, in reverse order."""

    def __init__(self, name: str, server_name: str, quick: bool, profiler: str | None) -> None:
        super().__init__()
        self.name = name
        self.server_name = server_name
        self.quick = quick
        self.profiler = profiler
        self.loads: list[Load] = []
        # A socket's path must be short, and the history must be on a disk, which /tmp may not be.
        self.scratch = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="sse-bench-")))
        self.disk = Path(self.enter_context(tempfile.TemporaryDirectory(dir=OUTPUT)))

    def size(self, full: int) -> int:
        """A count or a duration, which --quick cuts down."""
        return max(1, full // QUICK_DIVISOR) if self.quick else full

    def server(
        self,
        streams: int,
        transport: Transport = HTTP1,
        nchan_tuning: str = "",
        broker_settings: dict[str, Any] | None = None,
    ) -> Server:
        """Starts the server that this run measures, with room for `streams`."""
        if self.server_name == BROKER:
            return self.broker(broker_settings or {}, tls=transport.tls)
        if self.server_name == BUN:
            bun = Bun(self, self._folder("bun"))
            bun.start()
            return bun
        connections = streams // (transport.http2 or 1)
        nchan = Nchan(self, self._folder("nchan"), transport, connections, nchan_tuning)
        nchan.start()
        return nchan

    def broker(self, settings: dict[str, Any], tls: bool = False, name: str = "broker") -> Broker:
        broker = Broker(self, self._folder(name), self.disk / name, tls, settings)
        broker.start()
        return broker

    def redis(self) -> Redis:
        redis = Redis(self, self._folder("redis"))
        redis.start()
        return redis

    def load(self) -> Load:
        self.loads.append(Load(self, len(self.loads)))
        return self.loads[-1]

    @contextmanager
    def measure(self, server: Server) -> Iterator[Usage]:
        pids, load_pids = server.pids(), [load.process.pid for load in self.loads]
        usage = Usage()
        with self._profile(pids):
            wait_until_quiet(pids)
            server_before, load_before = cpu_seconds(pids), cpu_seconds(load_pids)
            started = time.monotonic()
            yield usage
            usage.seconds = time.monotonic() - started
            usage.load_cpu_seconds = cpu_seconds(load_pids) - load_before
            wait_until_quiet(pids)
            usage.server_cpu_seconds = cpu_seconds(pids) - server_before
        if server.pids() != pids:
            raise RunFailed(f"one of the server's processes was replaced; see {server.log}")

    @contextmanager
    def _profile(self, pids: list[int]) -> Iterator[None]:
        if not self.profiler:
            yield
            return
        output = shlex.quote(str(OUTPUT / f"{self.name}.{self.server_name}"))
        command = PROFILERS[self.profiler].format(output=output, pids=",".join(map(str, pids)))
        with pinned(shlex.split(command), LOAD_CORE, stdin=subprocess.DEVNULL) as profiler:
            time.sleep(1)  # neither tool says when it has attached
            if profiler.poll() is not None:
                raise RunFailed(f"{self.profiler} could not attach")
            yield
            profiler.send_signal(signal.SIGINT)
            profiler.wait(60)

    def _folder(self, name: str) -> Path:
        (self.scratch / name).mkdir()
        return self.scratch / name
