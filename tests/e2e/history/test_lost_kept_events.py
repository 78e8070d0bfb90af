"""A segment is lost that holds a last value, which eviction had already passed."""

import pytest

from support import wait_until
from support.features.delivery import flood
from support.features.history import segments_holding

SETTINGS = {"workers": 1,
            "history.classes": [{"topics": ["state/*"], "max_bytes": "4MiB", "keep": "latest"}]}


@pytest.mark.parametrize("tenants", [{}, {"tenants.topics": "org/{tenant}/*"}], ids=["", "tenants"])
@pytest.mark.parametrize("damage", ["removed", "emptied"])
def test_a_lost_last_value_is_reported(start_broker, tenants, damage):
    broker = start_broker({**SETTINGS, **tenants})
    broker.publish("state/quiet", "the last value")
    flood(broker, "state/busy")
    wait_until(lambda: broker.admin.call("history", topic="state/busy", limit=1)["gap"])
    broker.stop()
    # A stop may leave a segment beside its compacted copy.
    for segment in segments_holding(broker, b"the last value"):
        if damage == "removed":
            segment.unlink()
        else:
            segment.write_bytes(b"")

    broker.start()
    assert "history_damaged" in broker.admin.call("health")["degraded"]
    latest = broker.subscribe("state/quiet", replay="latest", caught_up="event")
    assert latest.until("broker.caught_up").json() == {"complete": False}
    assert broker.subscribe("state/quiet", replay="all").take(1)[0].type == "broker.gap"
