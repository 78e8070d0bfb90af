#!/usr/bin/python3
"""Fails if a C file includes a header from a folder that ALLOWED does not give it.

A file may always include its own folder. A part is a folder, or the start of a file's path; a file
belongs to the longest part that matches it. The edges are transitive: a part may also include what
the parts that it lists may include. Cycles are refused.
"""

import re
import sys
from graphlib import TopologicalSorter
from pathlib import Path

ALLOWED: dict[str, list[str]] = {
    "base/util/": [],
    "base/os/": ["base/util/"],
    "base/model/": ["base/os/"],
    "base/pattern/": ["base/model/"],
    "base/config/": ["base/model/"],
    "base/commands/": ["base/model/"],
    "base/crypto/": ["base/config/"],

    "shm/": ["base/crypto/", "base/pattern/"],
    "shm/log/": ["shm/"],
    "shm/topics/": ["shm/log/"],
    "shm/presence/": ["shm/"],
    "shm/streams/": ["shm/"],
    "shm/ipc/": ["shm/presence/", "shm/streams/"],

    "worker/context.h": ["shm/ipc/", "shm/topics/"],
    "worker/fault_injection.h": [],
    "worker/history/": ["worker/context.h"],
    "worker/report/": ["worker/history/"],
    "worker/net/": ["worker/report/", "worker/fault_injection.h"],
    "worker/presence/": ["worker/history/"],
    "worker/stream/": ["worker/report/", "worker/presence/", "worker/fault_injection.h"],
    "worker/http/": ["worker/net/", "worker/stream/"],
    "worker/http/h2/": ["worker/http/"],
    "worker/http/h1/": ["worker/http/h2/"],
    "worker/api/": ["worker/http/", "base/commands/"],
    "worker/": ["worker/api/", "worker/http/h1/"],

    "outgoing/": ["shm/ipc/"],

    "admin/protocol/": ["base/commands/", "shm/streams/"],
    "admin/master_api.h": ["shm/ipc/"],
    "admin/admin.h": ["admin/master_api.h"],
    "admin/context.h": ["admin/admin.h"],
    "admin/streams/": ["admin/context.h", "admin/protocol/"],
    "admin/audit/": ["admin/streams/"],
    "admin/history/": ["admin/streams/", "shm/topics/"],
    "admin/diagnosis/": ["admin/history/"],
    "admin/commands/": ["admin/diagnosis/", "admin/audit/", "admin/history/"],
    "admin/socket/client_limits": ["base/config/", "shm/ipc/"],
    "admin/socket/": ["admin/commands/", "admin/socket/client_limits"],
    "admin/web/": ["admin/commands/", "admin/socket/client_limits"],
    "admin/api/": ["admin/commands/"],
    "admin/": ["admin/api/", "admin/socket/", "admin/web/"],

    "admin/ssectl/output/": ["base/crypto/"],
    "admin/ssectl/client/": ["admin/ssectl/output/", "base/commands/"],
    "admin/ssectl/commands/": ["admin/ssectl/client/"],
    "admin/ssectl/cli/": ["admin/ssectl/commands/"],
    "admin/ssectl/": ["admin/ssectl/cli/"],

    "broker/log/": ["shm/log/"],
    "broker/topics/": ["broker/log/", "shm/topics/"],
    "broker/cluster/redis/": ["base/crypto/"],
    "broker/rules/": ["broker/topics/"],
    "broker/cluster/": ["broker/cluster/redis/", "broker/rules/"],
    "broker/quotas/": ["broker/rules/"],
    "broker/backup/": ["broker/topics/"],
    "broker/publish/": ["broker/backup/", "broker/cluster/", "broker/quotas/", "broker/topics/"],
    "broker/listen/": ["base/crypto/"],
    "broker/workers/": ["broker/listen/", "broker/publish/", "shm/ipc/"],
    "broker/outgoing/": ["broker/workers/"],
    "broker/identity/": ["broker/outgoing/"],
    "broker/presence/": ["broker/outgoing/"],
    "broker/process/": ["broker/workers/"],
    "broker/upgrade/": ["broker/listen/", "shm/"],
    "broker/master": ["broker/presence/", "broker/upgrade/", "broker/identity/", "broker/process/", "admin/admin.h"],
    "broker/main.c": ["broker/master", "worker/", "outgoing/"],
}
INCLUDE = re.compile(r'^\s*#\s*include\s*"([^"]+)"', re.MULTILINE)
REPO = Path(__file__).resolve().parents[1]


def part_of(path: str) -> str | None:
    matching = [part for part in ALLOWED if path.startswith(part)]
    return max(matching, key=len) if matching else None


def reachable_parts() -> dict[str, set[str]]:
    reachable: dict[str, set[str]] = {}
    for part in TopologicalSorter(ALLOWED).static_order():
        reachable[part] = {part}.union(*(reachable[lower] for lower in ALLOWED[part]))
    return reachable


def main() -> int:
    reachable = reachable_parts()
    faults = []
    for top in sorted({part.split("/")[0] for part in ALLOWED}):
        for source in sorted((REPO / top).rglob("*.[ch]")):
            name = str(source.relative_to(REPO))
            part = part_of(name)
            if part is None:
                faults.append(f"{name}: its folder is not listed in scripts/check_includes.py")
                continue
            faults += [f"{name}: {part} may not include {header}"
                       for header in INCLUDE.findall(source.read_text())
                       if ".." in header or part_of(header) not in reachable[part]]
    print(*faults, sep="\n", end="\n" if faults else "", file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
