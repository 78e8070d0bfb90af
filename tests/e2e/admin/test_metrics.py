"""/metrics and the alert rules, as Prometheus's own tool sees them."""

import json
import re
import subprocess

import pytest

from support import REPO, block_streams, find_program, wait_until

RULES = REPO / "share/alerts.yml"
pytestmark = pytest.mark.config({"liveness.stuck_after": "300ms", "limits.streams": 3},
                                admin_http=True)


def promtool(*arguments, **options):
    result = subprocess.run([find_program("promtool"), *arguments], text=True,
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)
    assert result.returncode == 0, result.stdout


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
        assert max(metrics[f'worker_loop_age_seconds{{worker="{seat}"}}'] for seat in (0, 1)) >= 0.3
        broker.kill_worker(stream["worker"])
    wait_until(lambda: scrape(broker)["worker_restarts_total"] == 1)
    assert scrape(broker)['streams_ended_total{reason="worker_died"}'] == 1


def test_metrics_follow_the_link_to_redis(cluster):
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
    documented = set(re.findall(r"`(\w+)", (REPO / "docs/monitoring.md").read_text()))
    assert served <= documented
    used = set(re.findall(r"sse_broker_(\w+?)(?:_bucket)?\b", RULES.read_text()))
    assert used <= served


def bucket_series(slow):
    name = "sse_broker_delivery_latency_seconds_bucket"
    return {f'{name}{{le="1"}}': f"0+{100 - slow}x40", f'{name}{{le="5"}}': "0+100x40",
            f'{name}{{le="+Inf"}}': "0+100x40"}


# For each alert: series, a sample a minute, that must fire it by minute 30, and some that must not.
SCENARIOS = {
    "Down": ({'up{job="sse-broker"}': "1x20 0x20"}, {'up{job="sse-broker"}': "1x29 0 1x9"}),
    "Unhealthy": ({"sse_broker_healthy": "1x20 0x20"}, {"sse_broker_healthy": "1x29 0 1x9"}),
    "WorkerRestarted": ({"sse_broker_worker_restarts_total": "0x25 1x15"},
                        {"sse_broker_worker_restarts_total": "0x5 1x35"}),
    "StreamLeaked": ({'sse_broker_leaks_total{cause="socket_gone"}': "0x10 1x30"},
                     {'sse_broker_leaks_total{cause="socket_gone"}': "3x40"}),
    "ManyStreamsStuck": (
        {"sse_broker_streams": "500x40", 'sse_broker_streams_stuck{cause="h2_window"}': "30x40",
         'sse_broker_streams_stuck{cause="not_reading"}': "30x40"},
        {"sse_broker_streams": "4x40", 'sse_broker_streams_stuck{cause="h2_window"}': "3x40"}),
    "Shedding": ({'sse_broker_streams_ended_total{reason="overloaded"}': "0+5x40"},
                 {'sse_broker_streams_ended_total{reason="overloaded"}': "0x28 50x11"}),
    "EventsMissed": ({'sse_broker_gaps_total{reason="evicted"}': "0+5x40"},
                     {'sse_broker_gaps_total{reason="unknown_cursor"}': "0+5x40"}),
    "SlowDelivery": (bucket_series(slow=5), bucket_series(slow=0)),
    "AuditBlind": ({"sse_broker_audit_kernel_up": "0x40"}, {"sse_broker_audit_kernel_up": "1x40"}),
    "BehindRedis": ({"sse_broker_redis_lag_seconds": "0x20 60+60x20"},
                    {"sse_broker_redis_lag_seconds": "1x40"}),
}


def rule_test(name, series, fires):
    query = 'count by (alertname) (ALERTS{alertstate="firing"})'
    firing = [{"labels": f'{{alertname="SseBroker{name}"}}', "value": 1}]
    return {"interval": "1m",
            "input_series": [{"series": key, "values": values} for key, values in series.items()],
            "promql_expr_test": [{"expr": query, "eval_time": "30m", "exp_samples": firing * fires}]}


@pytest.mark.plain_only
def test_each_alert_fires_on_its_trouble_and_not_on_a_blip(folder):
    assert re.findall(r"alert: SseBroker(\w+)", RULES.read_text()) == list(SCENARIOS)
    tests = [rule_test(name, series, fires) for name, (bad, good) in SCENARIOS.items()
             for series, fires in ((bad, True), (good, False))]
    (folder / "tests.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": tests}))
    promtool("check", "rules", RULES)
    promtool("test", "rules", folder / "tests.yml")
