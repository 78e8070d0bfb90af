"""The alert rules, run by promtool on made-up series."""

import json
import re

import pytest

from support.prometheus import RULES, promtool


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
def test_each_alert_fires_on_its_condition_and_not_on_a_harmless_one(folder):
    assert re.findall(r"alert: SseBroker(\w+)", RULES.read_text()) == list(SCENARIOS)
    tests = [rule_test(name, series, fires) for name, (bad, good) in SCENARIOS.items()
             for series, fires in ((bad, True), (good, False))]
    (folder / "tests.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": tests}))
    promtool("check", "rules", RULES)
    promtool("test", "rules", folder / "tests.yml")
