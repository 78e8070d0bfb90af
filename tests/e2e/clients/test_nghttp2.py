"""nghttp2's command-line clients, nghttp and h2load."""

import subprocess

import pytest

from support import DEADLINE, Parser, end_reasons, events_path, numbered, publish_numbered


def test_nghttp_receives_events_through_a_tiny_window(broker):
    data = publish_numbered(broker, "news", 50, 1000)
    broker.admin.call("finish", topic="news")
    url = broker.url(events_path("news", replay="all"), "h2")
    result = subprocess.run(["nghttp", "--window-bits=8", "--no-verify-peer", url],
                            capture_output=True, timeout=DEADLINE, check=True)
    events = Parser().feed(result.stdout)
    assert [event.data for event in events[1:-1]] == data
    assert events[-1].type == "broker.end"


@pytest.mark.parametrize("protocol", ["h2c", "h2"])
def test_h2load_completes_a_thousand_streams(broker, protocol):
    broker.admin.publish_all(("news", data) for data in numbered(5))
    broker.admin.call("finish", topic="news")
    url = broker.url(events_path("news", replay="all"), protocol)
    result = subprocess.run(["h2load", "-n1000", "-c4", "-m50", url], capture_output=True,
                            text=True, timeout=DEADLINE, check=True)
    assert "1000 succeeded, 0 failed, 0 errored" in result.stdout
    assert end_reasons(broker.wait_live(0)) == {"finished": 1000}
