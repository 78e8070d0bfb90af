# Prometheus alert rules for sse-broker. They expect a scrape job named sse-broker.
# docs/reference/alerts.md says what to do about each.
groups:
  - name: sse-broker
    rules:
      - alert: SseBrokerDown
        expr: up{job="sse-broker"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The broker does not answer scrapes."

      - alert: SseBrokerUnhealthy
        expr: sse_broker_healthy == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The broker is unhealthy. Run: ssectl health"

      - alert: SseBrokerWorkerRestarted
        expr: increase(sse_broker_worker_restarts_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A worker died or hung. The log says why."

      - alert: SseBrokerStreamLeaked
        expr: increase(sse_broker_leaks_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A stream leaked. Run: ssectl ended --reason leaked"

      - alert: SseBrokerManyStreamsStuck
        expr: sum without (cause) (sse_broker_streams_stuck) > clamp_min(0.1 * sse_broker_streams, 10)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Over a tenth of the streams are stuck. Run: ssectl stuck"

      - alert: SseBrokerShedding
        expr: rate(sse_broker_streams_ended_total{reason="overloaded"}[2m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Subscribers are being turned away at a limit."

      - alert: SseBrokerEventsMissed
        expr: rate(sse_broker_gaps_total{reason="evicted"}[2m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Events are evicted before their subscribers have them."

      - alert: SseBrokerSlowDelivery
        expr: histogram_quantile(0.99, rate(sse_broker_delivery_latency_seconds_bucket[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One write in a hundred comes over a second after its event."

      - alert: SseBrokerAuditBlind
        expr: sse_broker_audit_kernel_up == 0
        for: 5m
        labels: {severity: info}
        annotations:
          summary: "The audit cannot ask the kernel about sockets."

      - alert: SseBrokerBehindRedis
        expr: sse_broker_redis_lag_seconds > 10
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "This node is not keeping up with Redis."

      - alert: SseBrokerRestarting
        expr: resets(sse_broker_uptime_seconds[30m]) >= 3
        labels: {severity: critical}
        annotations:
          summary: "The broker keeps restarting. The log says why."

      - alert: SseBrokerManyGaps
        expr: sum without (reason) (increase(sse_broker_gaps_total[10m])) > 1000
        labels: {severity: warning}
        annotations:
          summary: "Over 1,000 gaps were sent in ten minutes."

      - alert: SseBrokerRefusingClients
        expr: >-
          sum without (status, code) (increase(sse_broker_requests_refused_total{code!~"not_found|shutdown|tls_handshake"}[5m]))
          > clamp_min(0.25 * increase(sse_broker_streams_opened_total[5m]), 50)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Many requests are being refused. Run: ssectl refused"

      - alert: SseBrokerHandshakesFailing
        expr: >-
          increase(sse_broker_tls_handshakes_failed_total[5m])
          > clamp_min(0.25 * increase(sse_broker_streams_opened_total[5m]), 50)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Many TLS handshakes fail. Run: ssectl refused --code tls_handshake"

      - alert: SseBrokerRetentionShrinking
        expr: >-
          sse_broker_history_oldest_age_seconds
          < 0.25 * max_over_time(sse_broker_history_oldest_age_seconds[6h])
          and sse_broker_history_bytes > 0.8 * sse_broker_history_max_bytes
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The history is full, and reaches back much less far. Run: ssectl topics --by-prefix"

      - alert: SseBrokerCertificateExpiring
        expr: 86400 <= sse_broker_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: "A certificate expires within 14 days."

      - alert: SseBrokerCertificateNearlyExpired
        expr: sse_broker_certificate_expiry_timestamp_seconds - time() < 86400
        labels: {severity: critical}
        annotations:
          summary: "A certificate has expired, or does within a day."

      - alert: SseBrokerReloadFailed
        expr: sse_broker_config_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The last reload was refused, so the old configuration is in use."

      - alert: SseBrokerDescriptorsLow
        expr: >-
          sse_broker_worker_connections
          > ignoring (worker) group_left 0.8 * sse_broker_max_descriptors
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A worker is close to its limit on open files."

      - alert: SseBrokerDegraded
        expr: sse_broker_degraded == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The broker has reported {{ $labels.code }} for 15 minutes. Run: ssectl health"
