"""/metrics: its values, its format, and its entries in the manual."""

import re

import pytest

from support import REPO, block_streams, wait_until
from support.prometheus import RULES, promtool

pytestmark = pytest.mark.config({"liveness.stuck_after": "300ms", "limits.streams": 3},
                                admin_http=True)


def scrape_text(broker):
    response = broker.endpoints["admin"].request("GET", "/metrics")
    assert response.status == 200
    assert response.headers["content-type"].startswith("text/plain; version=0.0.4")
    return response.body.decode()


def scrape(broker):
    samples = re.findall(r"^sse_broker_(\S+) (\S+)$", scrape_text(broker), re.MULTILINE)
    return {name: float(value) for name, value in samples}


def test_metrics_count_what_happened_and_gain_no_series(broker):
    series_at_start = scrape(broker).keys()
    reader = broker.subscribe("a", protocol="h2c", last_event_id="junk")
    broker.publish("a", "hello")
    assert [event.type for event in reader.take(2)] == ["broker.gap", "message"]
    broker.subscribe("flood")
    block_streams(broker, "flood")
    leaver = broker.subscribe("b")
    assert broker.subscribe("one too many").until("broker.bye")
    leaver.close()

    expected = {
        "healthy": 1, "publishing_up": 1, "audit_kernel_up": 1, "workers": 2,
        "streams": 2, "streams_opened_total": 4, "streams_shed_total": 1,
        'streams_by_state{state="blocked"}': 1, 'streams_by_state{state="streaming"}': 1,
        'streams_by_protocol{protocol="h2"}': 1, 'streams_stuck{cause="not_reading"}': 1,
        'streams_ended_total{reason="overloaded"}': 1, 'gaps_total{reason="unknown_cursor"}': 1,
        "events_published_total": 65, "history_events": 65, "stream_lifetime_seconds_count": 2,
        'stream_lifetime_seconds_bucket{le="60"}': 2,
    }
    wait_until(lambda: expected.items() <= scrape(broker).items())
    metrics = scrape(broker)
    assert metrics.keys() == series_at_start
    assert metrics["history_bytes"] > 1 << 20 > metrics["sent_bytes_total"] > 0
    assert metrics["delivery_latency_seconds_count"] > 0
    promtool("check", "metrics", input=scrape_text(broker))


def test_metrics_show_a_stalled_worker_and_its_replacement(broker):
    broker.subscribe("a")
    [stream] = broker.streams()
    with broker.paused(stream["worker"]):
        wait_until(lambda: scrape(broker)['streams_stuck{cause="worker_stalled"}'] == 1)
        metrics = scrape(broker)
        assert not metrics["healthy"] and metrics["workers_stalled"] >= 1
        assert max(metrics[f'worker_loop_age_seconds{{worker="{slot}"}}'] for slot in (0, 1)) >= 0.3
        broker.kill_worker(stream["worker"])
    wait_until(lambda: scrape(broker)["worker_restarts_total"] == 1)
    assert scrape(broker)['streams_ended_total{reason="worker_died"}'] == 1


def test_metrics_follow_the_connection_to_redis(cluster):
    redis = cluster.redis()
    node = cluster.node(redis.url, admin_http=True)

    def link():
        metrics = scrape(node)
        return [metrics[name] for name in ("healthy", "publishing_up", "redis_up",
                                           "redis_reconnects_total", "redis_lag_events")]

    node.publish("a", "x")
    wait_until(lambda: link() == [1, 1, 1, 0, 0] and scrape(node)["redis_lag_seconds"] == 0)
    promtool("check", "metrics", input=scrape_text(node))
    redis.save_and_stop()
    wait_until(lambda: link() == [0, 0, 0, 0, 0] and scrape(node)["redis_lag_seconds"] > 0)
    assert re.search("^Redis +not connected +last up to date", node.ssectl("stats").stdout, re.M)
    redis.start()
    wait_until(lambda: link() == [1, 1, 1, 1, 0] and scrape(node)["redis_lag_seconds"] == 0)


@pytest.mark.plain_only
def test_the_manual_lists_every_metric_and_the_rules_use_no_other(cluster):
    broker = cluster.node(cluster.redis().url, admin_http=True)
    served = set(re.findall(r"^# TYPE sse_broker_(\w+)", scrape_text(broker), re.MULTILINE))
    documented = set(re.findall(r"`(\w+)", (REPO / "docs/reference/metrics.md").read_text()))
    assert served <= documented
    used = set(re.findall(r"sse_broker_(\w+?)(?:_bucket)?\b", RULES.read_text()))
    assert used <= served
