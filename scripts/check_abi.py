#!/usr/bin/env python3
"""Fails if something that two builds share in an upgrade has changed without a decision on the ABI.

shm/abi.txt holds a digest of each such definition: the types and constants of the shared headers,
and the functions that encode or decode messages and handed-over state. Comments and spacing do not
count. What a message means cannot be checked here; if that changes, raise the number too.
"""

import argparse
import hashlib
import re
import sys
from pathlib import Path

REPO = Path(__file__).resolve().parents[1]
RECORD = REPO / "shm/abi.txt"
ABI_HEADER = REPO / "shm/abi.h"

# Every type and constant in these headers is part of a message or of shared memory.
HEADERS = [
    "shm/presence/messages.h",
    "shm/ipc/*.h", "shm/*_layout.h", "shm/streams/table_layout.h", "shm/streams/table_reader.h",
    "shm/log/shared_state.h", "shm/log/segment_table.h", "shm/log/segment_file.h",
    "shm/log/recent_records.h", "shm/log/record.h", "shm/topics/block_cache.h",
    "shm/topics/shared_state.h", "shm/topics/memtable.h", "shm/topics/run.h", "shm/topics/row.h",
    "shm/topics/keys.h", "base/model/stream_state.h", "base/model/publication.h",
    "base/os/degradation.h", "base/util/error.h", "base/crypto/tls_tickets.h",
    "base/os/activity.h", "base/model/refusal.h", "base/model/traffic.h", "shm/streams/refusal_log.h",
    "base/model/topic.h", "base/model/readiness.h", "base/model/durable/request.h",
    "shm/streams/wake_filter.h",
]
# In these files, and in any that includes one of the headers below, the order of the encoding calls
# is the format.
ENCODERS = ["shm/presence/*.c", "worker/presence/*.c", "broker/presence/worker_links.c",
            "broker/presence/presence.c",
            "shm/ipc/*.c", "base/model/publication.c", "base/model/durable/request.c",
            "base/config/config.c",
            "admin/handover.c", "admin/streams/filter.c", "broker/workers/*.c"]
ENCODER_INCLUDES = re.compile(r'#include "base/os/handover\.h"')

COMMENT_OR_STRING = re.compile(r'/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\])*"', re.DOTALL)
DEFINITION = re.compile(
    r"^(?:struct|enum|union)(?: \w+)? \{.*?^\};|^#define (?:[^\n]*\\\n)*[^\n]*",
    re.DOTALL | re.MULTILINE,
)
ENCODING_CALL = re.compile(
    r"\b(?:binary|handover)_(?:put|get)_\w+\([^;]*;|\b\w+_(?:save|restore)\([^;{]*;"
)


def digest(path: Path, parts: re.Pattern[str]) -> str:
    code = COMMENT_OR_STRING.sub("", path.read_text())
    tokens = re.sub(r"[\s\\]", "", "".join(parts.findall(code)))
    return hashlib.sha256(tokens.encode()).hexdigest()[:16] if tokens else ""


def matching(patterns: list[str]) -> set[Path]:
    return {path for pattern in patterns for path in REPO.glob(pattern)}


def current_lines() -> list[str]:
    sources = matching(["admin/**/*.c", "broker/**/*.c", "shm/**/*.c"])
    encoders = matching(ENCODERS) | {
        path for path in sources if ENCODER_INCLUDES.search(path.read_text())
    }
    digests = {path: digest(path, DEFINITION) for path in matching(HEADERS)}
    digests |= {path: digest(path, ENCODING_CALL) for path in encoders}
    return [f"{value} {path.relative_to(REPO)}" for path, value in sorted(digests.items()) if value]


def raise_number() -> None:
    header = ABI_HEADER.read_text()
    ABI_HEADER.write_text(re.sub(r'(?<=ABI )\d+(?=")', lambda old: str(int(old[0]) + 1), header))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--raise", dest="raises", action="store_true",
                        help="raise the number in shm/abi.h, and record the present definitions")
    parser.add_argument("--compatible", action="store_true",
                        help="record the present definitions under the same number")
    options = parser.parse_args()
    lines = current_lines()
    if options.raises:
        raise_number()
    if options.raises or options.compatible:
        RECORD.write_text("".join(f"{line}\n" for line in lines))
    changed = sorted({line.split()[1] for line in set(lines) ^ set(RECORD.read_text().splitlines())})
    if changed:
        print(f"The ABI may have changed, in {', '.join(changed)}.\n"
              "Run `scripts/check_abi.py --raise`. Use `--compatible` instead only if the last "
              "release's workers and master work with this build, or if no release has this "
              "number yet.", file=sys.stderr)
    return 1 if changed else 0


if __name__ == "__main__":
    sys.exit(main())
