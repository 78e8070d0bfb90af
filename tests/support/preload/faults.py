"""Makes a running broker's allocations and history file calls fail or hang, for a `with` block.

    broker = start_broker(env=faults.env)
    with faults.io_errors("write", "sync", files="*.log") as fault:
        ...
        fault.wait_hit()

inject_faults.c does the work inside the broker's processes.
"""

import contextlib
import ctypes
import errno

from .library import share_controls
from ..waiting import wait_until

RULES = 8
CALLS = ("allocate", "open", "create", "read", "write", "sync", "truncate", "rename", "remove")
PROCESSES = {"master": 1, "worker": 2, "any": 3}
# The calls that block on a frozen file system.
MODIFYING_CALLS = ("create", "write", "sync", "truncate", "rename", "remove")


class Rule(ctypes.Structure):
    _fields_ = [*((name, ctypes.c_uint64) for name in (
        "calls", "processes", "error_number", "one_in", "seed", "matches", "hits")),
        ("pattern", ctypes.c_char * 64)]

    def wait_hit(self, count=1):
        wait_until(lambda: self.hits >= count, f"the fault to strike {count} times")


class Faults:
    """Each method takes process= "master", "worker" or "any", and one_in= with seed= to strike only
    some of the calls. It yields the Rule, whose `hits` counts the calls that were struck."""

    def __init__(self, library, folder):
        self._rules, self.env = share_controls(library, folder, "SSE_TEST_FAULTS", Rule * RULES)
        self._added = 0

    def allocation_failures(self, **options):
        """malloc, calloc and realloc return NULL, in the broker's code and in its libraries."""
        return self._rule(["allocate"], errno.ENOMEM, "", **options)

    def io_errors(self, *calls, files="*", error=errno.EIO, **options):
        """The named CALLS fail on the history files whose names match the pattern `files`."""
        return self._rule(calls, error, files, **options)

    def frozen_disk(self, *calls, files="*", **options):
        """The named CALLS, by default all that modify a file, wait until the block is left."""
        return self._rule(calls or MODIFYING_CALLS, 0, files, **options)

    @contextlib.contextmanager
    def _rule(self, calls, error_number, pattern, process="any", one_in=1, seed=0):
        # Slots are used in turn, so that a waiting call sees its rule end before the slot is reused.
        rule = self._rules[self._added % RULES]
        self._added += 1
        assert not rule.calls, "too many faults at once"
        rule.processes, rule.error_number, rule.pattern = (PROCESSES[process], error_number,
                                                           pattern.encode())
        rule.one_in, rule.seed, rule.matches, rule.hits = one_in, seed, 0, 0
        rule.calls = sum(1 << CALLS.index(call) for call in calls)
        try:
            yield rule
        finally:
            rule.calls = 0
