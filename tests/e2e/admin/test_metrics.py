"""/metrics: its values, its format, and its entries in the manual."""

import json
import re

import pytest

from support import REPO, block_streams, wait_until
from support.servers.prometheus import RULES, promtool
from support.features.tokens import key_setting, mint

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
def test_the_manual_lists_every_metric_and_the_rules_use_no_other(cluster, start_broker):
    broker = start_broker({"redis.url": cluster.redis().url}, admin_http=True)
    served = set(re.findall(r"^# TYPE sse_broker_(\w+)", scrape_text(broker), re.MULTILINE))
    documented = set(re.findall(r"`(\w+)", (REPO / "docs/reference/metrics.md").read_text()))
    assert served <= documented
    used = set(re.findall(r"sse_broker_(\w+?)(?:_bucket)?\b", RULES.read_text()))
    assert used <= served


@pytest.mark.config({"auth.keys": [key_setting()], "presence.topics": ["room/*"],
                     "history.erase_within": "1s"}, admin_http=True)
def test_refusals_and_operations_are_counted_across_an_upgrade(broker, folder):
    for _ in range(3):
        assert broker.subscribe("a").status == 401
    with pytest.raises((OSError, EOFError)):
        broker.endpoints["tls"].request("GET", "/", protocol="http/1.1")
    assert broker.subscribe("room/1", token=mint(["*"], sub="ann")).stream_id
    broker.publish("a", "x")
    broker.admin.call("backup", dir=str(folder / "backup"))
    broker.admin.call("delete", topic="a")
    wait_until(lambda: scrape(broker)['compactions_total{result="ok"}'] > 0)
    broker.configure({"retry": "soon"})
    assert not broker.admin.request("reload")["ok"]
    assert scrape(broker)["config_last_reload_successful"] == 0
    broker.configure({"retry": None})
    broker.admin.call("upgrade")

    expected = {
        'requests_refused_total{status="401",code="unauthorized"}': 3,
        'requests_refused_total{status="403",code="forbidden"}': 0,
        "tls_handshakes_failed_total": 1, 'reloads_total{result="failed"}': 1,
        "config_last_reload_successful": 1, 'upgrades_total{result="ok"}': 1,
        'backups_total{result="ok"}': 1,
    }
    wait_until(lambda: scrape(broker)["presence_members"] == 1)
    metrics = scrape(broker)
    assert {name: metrics[name] for name in expected} == expected
    assert metrics["workers_retiring"] > 0 and metrics["master_resident_memory_bytes"] > 1 << 20
    assert 3 < metrics["master_open_descriptors"] < metrics["max_descriptors"]
    assert 0 < metrics["backup_last_success_timestamp_seconds"] < metrics[
        "config_last_reload_success_timestamp_seconds"]


@pytest.mark.plain_only
def test_every_query_of_the_dashboard_gives_a_value_from_real_metrics(cluster, start_broker, folder):
    broker = start_broker({"redis.url": cluster.redis().url}, admin_http=True)
    # Each real series rises, so that the queries that hide idle series have values too.
    series = [{"series": f"sse_broker_{name}", "values": "0+1x10"} for name in scrape(broker)]
    dashboard = json.loads((REPO / "share/grafana-dashboard.json").read_text())
    queries = [target["expr"].replace("$instance", ".*").replace("$__rate_interval", "5m")
               for panel in dashboard["panels"] for target in panel.get("targets", [])]
    assert queries
    checks = [{"expr": f"count({query}) > bool 0", "eval_time": "1m",
               "exp_samples": [{"labels": "{}", "value": 1}]} for query in queries]
    (folder / "dashboard.yml").write_text(json.dumps(
        {"tests": [{"interval": "1m", "input_series": series, "promql_expr_test": checks}]}))
    promtool("test", "rules", folder / "dashboard.yml")
