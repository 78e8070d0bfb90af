"""Steps the wall clock that a broker sees. The machine's clock is not changed.

    broker = start_broker(env=clock.env)
    clock.step(3600)

step_clock.c does the work inside the broker's processes.
"""

import ctypes
import time

from .library import share_controls


class Clock:
    def __init__(self, library, folder):
        self._offset, self.env = share_controls(library, folder, "SSE_TEST_CLOCK", ctypes.c_int64)

    def step(self, seconds):
        """Moves the clock by whole seconds: forward, or back if they are negative."""
        self._offset.value += seconds

    def now(self):
        """The Unix time that the broker sees."""
        return time.time() + self._offset.value
