"""What /proc says about processes."""

import contextlib
import os
from pathlib import Path


def _stat(pid):
    """The fields of /proc/PID/stat from the state onward, or None if the process is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None


def process_state(pid):
    """The kernel's letter: T for stopped, Z for a zombie. None if the process is gone."""
    fields = _stat(pid)
    return fields[0] if fields else None


def process_alive(pid):
    return process_state(pid) not in (None, "Z", "X")


def session_members(leader):
    """The live processes of a session, which outlasts its leader."""
    stats = ((int(name), _stat(name)) for name in os.listdir("/proc") if name.isdigit())
    return sorted(pid for pid, fields in stats
                  if fields and int(fields[3]) == leader and fields[0] not in "ZX")


def cpu_seconds(pid):
    fields = _stat(pid)
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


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
