"""The fixture for the webhook tests."""

import pytest

from support.features.presence import Receiver


@pytest.fixture
def receiver():
    with Receiver() as started:
        yield started
    assert started.bad_signatures == 0
