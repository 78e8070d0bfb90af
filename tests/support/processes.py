"""What /proc says about processes."""

import contextlib
import os
import time
from pathlib import Path

from .waiting import holds_for, wait_until


def _stat(pid):
    """The fields of /proc/PID/stat from the state onward, or None if the process is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None


def read_proc(pid, name):
    """The file /proc/PID/NAME, which is empty if the process is gone."""
    try:
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    except (FileNotFoundError, ProcessLookupError):
        return ""


def is_outgoing(pid):
    """Whether this is the process that makes a broker's HTTP requests."""
    return "--outgoing" in read_proc(pid, "cmdline")


def process_state(pid):
    """The kernel's letter: T for stopped, Z for a zombie. None if the process is gone."""
    fields = _stat(pid)
    return fields[0] if fields else None


def process_alive(pid):
    return process_state(pid) not in (None, "Z", "X")


def _session_of(pid):
    try:
        return os.getsid(pid)
    except (ProcessLookupError, PermissionError):
        return None


def session_members(leader):
    """The live processes of a session, which outlasts its leader."""
    pids = (int(name) for name in os.listdir("/proc") if name.isdigit())
    return sorted(pid for pid in pids if _session_of(pid) == leader and process_alive(pid))


def cpu_seconds(pid):
    fields = _stat(pid)
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def times_slept(pid):
    """How often the process's main thread has had to wait."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("\nvoluntary_ctxt_switches:")[2].split()[0])


def _busy_seconds_once_asleep(pid):
    """Waits until the main thread sleeps. Returns its time so far on a CPU or queued for one.

    The kernel adds time in the run queue only when the thread runs, so the sum is up to date only
    while it sleeps.
    """
    wait_until(lambda: process_state(pid) == "S", f"process {pid} to sleep; it may be spinning")
    running_ns, queued_ns, _ = Path(f"/proc/{pid}/schedstat").read_text().split()
    return (int(running_ns) + int(queued_ns)) / 1e9


def assert_idle(pids, seconds, cpu_limit):
    """For `seconds`, the processes together use under `cpu_limit` seconds of CPU, and none spins.

    CPU time alone cannot show a spin, because a busy machine gives a spinning process little of it.
    So each must also be asleep, neither running nor waiting for a CPU, for most of the time.
    """
    began = time.monotonic()
    busy_before = {pid: _busy_seconds_once_asleep(pid) for pid in pids}
    cpu_before = sum(map(cpu_seconds, pids))
    holds_for(seconds, lambda: sum(map(cpu_seconds, pids)) - cpu_before < cpu_limit)
    for pid in pids:
        busy = _busy_seconds_once_asleep(pid) - busy_before[pid]
        assert busy < (time.monotonic() - began) / 2, f"process {pid} is spinning"


def descriptor_targets(pid):
    """What each open descriptor refers to: a path, or the like of "socket:[123]"."""
    targets = []
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            targets.append(os.readlink(link))
    return targets


def descriptor_count(pid):
    return len(descriptor_targets(pid))


def queued_bytes(pid, port):
    """Unsent and unacknowledged bytes in the IPv4 sockets of a local port, closed ones included."""
    rows = (line.split() for line in Path(f"/proc/{pid}/net/tcp").read_text().splitlines()[1:])
    listening = "0A"
    return sum(int(row[4].split(":")[0], 16) for row in rows
               if row[1].endswith(f":{port:04X}") and row[3] != listening)


def memory_bytes(pid, kinds=("RssAnon", "RssShmem")):
    """Resident memory. By default heap and shared memory, but not mapped history files."""
    rows = (line.split() for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return sum(int(row[1]) * 1024 for row in rows if row[0].rstrip(":") in kinds)
