"""The servers that the broker calls."""

import pytest

from support.web_server import Provider


@pytest.fixture
def provider():
    with Provider() as server:
        yield server
