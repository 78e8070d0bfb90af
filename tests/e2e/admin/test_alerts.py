"""The alert rules, run by promtool on made-up series."""

import json
import re

import pytest

from support.servers.prometheus import RULES, promtool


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
    "Restarting": (
        {"sse_broker_uptime_seconds": "0+60x4 0+60x4 0+60x4 0+60x4 0+60x4 0+60x4 0+60x4 0+60x4"},
        {"sse_broker_uptime_seconds": "9000+60x10 0+60x30"}),
    "ManyGaps": (
        {'sse_broker_gaps_total{reason="unknown_cursor"}': "0x25 40000x15"},
        {'sse_broker_gaps_total{reason="unknown_cursor"}': "0+50x40"}),
    "RefusingClients": (
        {'sse_broker_requests_refused_total{status="401",code="unauthorized"}': "0x20 30+30x20",
         "sse_broker_streams_opened_total": "7x40"},
        {'sse_broker_requests_refused_total{status="401",code="unauthorized"}': "0+30x40",
         'sse_broker_requests_refused_total{status="404",code="not_found"}': "0+900x40",
         "sse_broker_streams_opened_total": "0+1000x40"}),
    "HandshakesFailing": (
        {"sse_broker_tls_handshakes_failed_total": "0+30x40",
         "sse_broker_streams_opened_total": "7x40"},
        {"sse_broker_tls_handshakes_failed_total": "0+2x40",
         "sse_broker_streams_opened_total": "7x40"}),
    "RetentionShrinking": (
        {"sse_broker_history_oldest_age_seconds": "3600x20 40x20",
         "sse_broker_history_bytes": "99x40",
         "sse_broker_history_max_bytes": "100x40"},
        {"sse_broker_history_oldest_age_seconds": "3600x20 40x20",
         "sse_broker_history_bytes": "1x40",
         "sse_broker_history_max_bytes": "100x40"}),
    "CertificateExpiring": (
        {"sse_broker_certificate_expiry_timestamp_seconds": "600000x40"},
        {"sse_broker_certificate_expiry_timestamp_seconds": "2600000x40"}),
    "CertificateNearlyExpired": (
        {"sse_broker_certificate_expiry_timestamp_seconds": "60x40"},
        {"sse_broker_certificate_expiry_timestamp_seconds": "2600000x40"}),
    "ReloadFailed": (
        {"sse_broker_config_last_reload_successful": "1x10 0x30"},
        {"sse_broker_config_last_reload_successful": "1x28 0 1x10"}),
    "DescriptorsLow": (
        {'sse_broker_worker_connections{worker="0"}': "900x40",
         "sse_broker_max_descriptors": "1024x40"},
        {'sse_broker_worker_connections{worker="0"}': "500x40",
         "sse_broker_max_descriptors": "1024x40"}),
    "Degraded": (
        {'sse_broker_degraded{code="key_set_stale"}': "1x40"},
        {'sse_broker_degraded{code="key_set_stale"}': "0x25 1x15"}),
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
