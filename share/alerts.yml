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
