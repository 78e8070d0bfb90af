"""Tomcat, HTTP/2: RST_STREAM set a second error flag that suppressed the transition, and the
stream stayed in memory until its one-day timeout. Here the reset itself frees the slot."""

import statistics
import time

import pytest

from support import Subscriber, block_streams, end_reasons

# So that only the reset itself can free the slot.
NO_HEARTBEAT_OR_AUDIT = {"liveness.heartbeat": "1h", "liveness.audit_interval": "1h"}


@pytest.mark.config(NO_HEARTBEAT_OR_AUDIT)
@pytest.mark.parametrize("protocol", ["h2c", "h2"])
@pytest.mark.parametrize("blocked", [False, True], ids=["idle", "blocked"])
def test_rst_stream_frees_the_slot_within_100_ms(broker, protocol, blocked):
    connection = broker.connect(protocol)
    sibling = Subscriber(connection, "other")
    subscribers = [Subscriber(connection, "news") for _ in range(9)]
    if blocked:
        block_streams(broker, "news", 9)

    delays = []
    while subscribers:
        began = time.monotonic()
        subscribers.pop().reset()
        broker.wait_live(len(subscribers) + 1)
        delays.append(time.monotonic() - began)
    # The median, because a loaded machine may hold up any one process for longer.
    assert statistics.median(delays) < 0.1

    assert end_reasons(broker.wait_live(1)) == {"h2_reset": 9}
    broker.publish("other", "hello")
    assert sibling.data(1) == ["hello"]
