"""Release 1.0.0, for tests of upgrades. `make test-programs` builds it from this repository's history.

    pytest_plugins = ["support.servers.release1"]  # in the test module, for the `release1` fixture

    current, broker.build = broker.build, release1
    broker.start()

SSE_TEST_RELEASE1 names another folder with its programs.
"""

import os
from pathlib import Path

import pytest

from ..programs import REPO


@pytest.fixture(scope="session")
def release1():
    """The folder that holds 1.0.0's sse-broker and ssectl."""
    if given := os.environ.get("SSE_TEST_RELEASE1"):
        return Path(given)
    programs = REPO / "build/release-1/build"
    if not (programs / "sse-broker").exists():
        pytest.skip("release 1.0.0 is not built: `make test-programs` needs the whole git history")
    return programs
