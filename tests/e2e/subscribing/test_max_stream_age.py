"""max_stream_age ends old streams in good order, so that their clients reconnect."""

import time

import pytest

from support import PROTOCOLS


@pytest.mark.config({"max_stream_age": "1s"})
def test_old_streams_end_with_max_age_and_resume_with_nothing_lost(broker):
    opened_at = time.monotonic()
    subscribers = [broker.subscribe("news", protocol=protocol) for protocol in PROTOCOLS]
    for subscriber in subscribers:
        assert subscriber.until("broker.bye").json() == {"reason": "max_age"}
        assert time.monotonic() - opened_at > 0.5
        assert (subscriber.rest(), subscriber.ending) == ([], "clean")
    assert broker.end_reason(subscribers[0].stream_id) == "max_age"

    broker.publish("news", "meanwhile")
    resumed = broker.subscribe("news", last_event_id=subscribers[0].last_event_id)
    assert resumed.data(1) == ["meanwhile"]
