"""The fixture for the webhook tests."""

import contextlib

import pytest

from support.presence import Receiver


@pytest.fixture
def receiver():
    with contextlib.closing(Receiver()) as started:
        yield started
