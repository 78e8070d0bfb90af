"""Release 1.0.0, built from this repository's history, for tests of upgrades.

    pytest_plugins = ["support.servers.release1"]  # in the test module, for the `release1` fixture

    current, broker.build = broker.build, release1
    broker.start()

It is built once, into build/release-1. SSE_TEST_RELEASE1 names a folder with its programs instead.
"""

import fcntl
import os
import subprocess
from pathlib import Path

import pytest

from ..programs import REPO

COMMIT = "c32a5185917c552f1a514e7cac86358f707c823c"


@pytest.fixture(scope="session")
def release1():
    """The folder that holds 1.0.0's sse-broker and ssectl."""
    if given := os.environ.get("SSE_TEST_RELEASE1"):
        return Path(given)
    source = REPO / "build/release-1"
    source.mkdir(parents=True, exist_ok=True)
    with (source / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (source / "built").exists():
            archive = subprocess.run(["git", "-C", REPO, "archive", COMMIT], capture_output=True,
                                     check=False)
            if archive.returncode:
                pytest.skip("this checkout's history lacks release 1.0.0")
            subprocess.run(["tar", "-x", "-C", source], input=archive.stdout, check=True)
            # A clean environment keeps the variables of an outer `make` away from this one.
            subprocess.run(["make", "-s", "-j2", "-C", source, "CFLAGS=-O0", "all"], check=True,
                           env={"PATH": os.environ["PATH"]})
            (source / "built").touch()
    return source / "build"
