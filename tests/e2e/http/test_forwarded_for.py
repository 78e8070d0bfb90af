"""The client address that a proxy gives in X-Forwarded-For."""

import pytest


@pytest.mark.config(listeners=["plain", "unix"])
def test_x_forwarded_for_counts_only_from_a_trusted_proxy(broker):
    def peer(listener, protocol="http/1.1"):
        headers = {"X-Forwarded-For": "198.51.100.66, 192.0.2.7, 10.1.2.3"}
        subscriber = broker.endpoints[listener].subscribe("a", protocol=protocol, headers=headers)
        return broker.streams(id=subscriber.stream_id)[0]["peer"].split(":")[0]

    assert peer("plain") == "127.0.0.1"
    broker.reload({"trusted_proxies": ["127.0.0.0/8"]})
    assert peer("plain") == peer("plain", "h2c") == "10.1.2.3"
    assert peer("unix") != "10.1.2.3"
    broker.reload({"trusted_proxies": ["unix", "10.0.0.0/8"]})
    assert (peer("unix"), peer("plain")) == ("192.0.2.7", "127.0.0.1")
