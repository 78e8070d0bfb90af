import pytest

from support.upgrades import Installation


@pytest.fixture
def installation(folder, variant):
    return Installation(folder, variant)
