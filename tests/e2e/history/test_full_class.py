"""A class that is full of kept events."""

import pytest

from support.features.health import wait_degraded
from support.features.refusals import refusal


@pytest.mark.parametrize("keep", ["all", "latest"])
def test_health_warns_when_kept_events_fill_their_class(start_broker, keep):
    broker = start_broker({"history.classes": [{"topics": ["kept/*"], "keep": keep, "max_bytes": "4MiB"}]})
    broker.admin.publish_all((f"kept/{number}", "x" * 400_000) for number in range(10))
    assert broker.admin.call("health")["degraded"] == []
    assert refusal(broker, ["kept/last", "other"], "x" * 400_000) == "storage_full"
    health = wait_degraded(broker, "kept_events_full")
    [warning] = health["warnings"]
    assert health["healthy"] and '"kept/last"' in warning and "max_bytes" in warning
