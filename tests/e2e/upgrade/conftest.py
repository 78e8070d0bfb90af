import pytest

from support.features.upgrades import Installation


@pytest.fixture
def installation(folder, variant):
    return Installation(folder, variant)
