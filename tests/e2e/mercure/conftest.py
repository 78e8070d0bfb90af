import pytest

from support.features.mercure import SETTINGS, Hub


@pytest.fixture
def start_hub(start_broker):
    """Starts a broker with a hub. The settings go over the usual ones."""
    def start(settings=None, **options):
        options.setdefault("listeners", ("plain",))
        settings = settings or {}
        return Hub(start_broker({**SETTINGS, **settings}, **options), settings.get("base_path", ""))
    return start


@pytest.fixture
def hub(start_hub):
    return start_hub()
