"""Steps the wall clock that a broker sees. The machine's clock is not changed.

    pytest_plugins = ["support.preload.clock"]  # in the test module, for the `clock` fixture

    broker = start_broker(env=clock.env)
    clock.step(3600)

step_clock.c does the work inside the broker's processes.
"""

import ctypes
import mmap
import subprocess
import time

import pytest

from ..programs import REPO, find_program


@pytest.fixture(scope="session")
def clock_library(tmp_path_factory):
    library = tmp_path_factory.mktemp("clock") / "step_clock.so"
    subprocess.run([find_program("cc"), "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", library,
                    REPO / "tests/support/preload/step_clock.c"], check=True)
    return library


class Clock:
    def __init__(self, library, folder):
        path = folder / "clock"
        path.write_bytes(bytes(8))
        with path.open("r+b") as file:
            self._offset = ctypes.c_int64.from_buffer(mmap.mmap(file.fileno(), 0))
        self.env = {"LD_PRELOAD": str(library), "SSE_TEST_CLOCK": str(path),
                    "ASAN_OPTIONS": "detect_leaks=1:verify_asan_link_order=0"}

    def step(self, seconds):
        """Moves the clock by whole seconds: forward, or back if they are negative."""
        self._offset.value += seconds

    def now(self):
        """The Unix time that the broker sees."""
        return time.time() + self._offset.value


@pytest.fixture
def clock(clock_library, folder):
    return Clock(clock_library, folder)
