"""/readyz and /healthz on the listeners and on admin.http, and liveness.stop_delay."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import holds_for, wait_until
from support.features.health import wait_problem
from support.features.upgrades import upgrade


def probe(broker, path):
    """The statuses from a worker and from the master."""
    return [broker.endpoints[name].request("GET", path, None, None, "http/1.1").status
            for name in ("plain", "admin")]


@pytest.mark.config({"liveness.stop_delay": "1h"}, admin_http=True)
def test_during_the_stop_delay_the_broker_serves_but_is_not_ready(broker):
    assert probe(broker, "/readyz") == probe(broker, "/healthz") == [200, 200]
    early = broker.subscribe("a")
    broker.process.send_signal(signal.SIGTERM)
    wait_until(lambda: probe(broker, "/readyz") == [503, 503])
    assert "stopping" in broker.request("GET", "/readyz").json()["error"]["message"]
    assert probe(broker, "/healthz") == [200, 200]
    late = broker.subscribe("a")
    broker.publish("a", "still served")
    assert early.data(1) == late.data(1) == ["still served"]
    broker.stop()  # The second signal skips the rest of the hour.
    assert late.until("broker.bye").json() == {"reason": "shutdown"}


@pytest.mark.config({"liveness.stop_delay": "200ms"})
def test_the_broker_drains_when_the_stop_delay_is_over(broker):
    subscriber = broker.subscribe("a")
    broker.stop()
    assert subscriber.until("broker.bye").json() == {"reason": "shutdown"}


def test_the_broker_stays_ready_through_an_upgrade(broker):
    with ThreadPoolExecutor() as pool:
        upgraded = pool.submit(upgrade, broker)
        while not upgraded.done():
            assert broker.request("GET", "/readyz").status == 200
        upgraded.result()


def test_a_node_is_ready_once_it_has_caught_up_and_stays_so_without_redis(cluster):
    redis = cluster.redis()
    cluster.node(redis.url).publish("a", "backlog")
    with redis.paused():
        node = cluster.node(redis.url, ready=False, admin_http=True)
        holds_for(0.6, lambda: probe(node, "/readyz") == [503, 503])
        assert probe(node, "/healthz") == [200, 200]
    wait_until(lambda: probe(node, "/readyz") == [200, 200])
    assert node.stats()["history"]["events"] == 1
    redis.kill()
    wait_problem(node, "Redis")
    holds_for(0.6, lambda: probe(node, "/readyz") == [200, 200])
