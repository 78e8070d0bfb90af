"""Starting pinned processes, and reading from the kernel what they use."""

import os
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench import RunFailed

# The first and the last usable core, which are seldom two threads of one physical core.
SERVER_CORE = min(os.sched_getaffinity(0))
LOAD_CORE = max(os.sched_getaffinity(0))


def find_program(name: str) -> str:
    path = shutil.which(name) or shutil.which(name, path="/usr/sbin:/sbin")
    if not path:
        raise RunFailed(f"{name} is not installed, or not built; run `make bench-setup`")
    return path


@contextmanager
def pinned(command: Sequence[str | Path], core: int, **options: Any) -> Iterator[Any]:
    """Runs a command on one core, and ends it and its descendants afterwards."""
    arguments = ["taskset", "-c", str(core), find_program(str(command[0])), *command[1:]]
    with subprocess.Popen(arguments, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def wait_until(condition: Callable[[], bool], what: str, seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise RunFailed(f"waited {seconds:g} s for {what}")
        time.sleep(0.002)


def tree(pid: int) -> list[int]:
    """A process and all its descendants."""
    children: dict[int, list[int]] = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            parent = int(stat.read_bytes().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(stat.parent.name))
    members = [pid]
    for member in members:
        members += children.get(member, [])
    return sorted(members)


def cpu_seconds(pids: Sequence[int]) -> float:
    """User and kernel time of all threads, from the scheduler's nanosecond clocks."""
    # Python lacks clock_getcpuclockid; this is the id that it returns on Linux.
    return sum(time.clock_gettime_ns(~pid << 3 | 2) for pid in pids) / 1e9


def wait_until_quiet(pids: Sequence[int]) -> None:
    """Waits until deferred work, such as closing sockets, is done, so that its CPU time counts."""
    for _ in range(100):
        before = cpu_seconds(pids)
        time.sleep(0.03)
        if cpu_seconds(pids) - before < 0.002:
            return


@dataclass(frozen=True)
class Memory:
    """Proportional set sizes, in bytes."""

    total: int
    without_files: int  # heap, stacks and shared memory: what the kernel cannot simply drop


def memory(pids: Sequence[int]) -> Memory:
    text = "".join(Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)

    def field(name: str) -> int:
        return 1024 * sum(map(int, re.findall(rf"^{name}: +(\d+) kB", text, re.MULTILINE)))

    return Memory(field("Pss"), field("Pss_Anon") + field("Pss_Shmem"))


def socket_memory(port: int) -> int:
    """Bytes that the kernel has queued or reserved for the server's side of a port's sockets."""
    command = [find_program("ss"), "--tcp", "--memory", "--numeric", f"src 127.0.0.1:{port}"]
    listing = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    sockets = re.findall(r"skmem:\(r(\d+),rb\d+,t\d+,tb\d+,f(\d+),w(\d+)", listing)
    return sum(int(amount) for amounts in sockets for amount in amounts)
