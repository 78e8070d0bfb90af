/* The Prometheus metrics. All values are first gathered into one struct metric_values. Each row of
 * the `metrics` table then gives a metric's name, its help text and the offset of its value in that
 * struct. */
#include "admin/web/metrics.h"

#include "admin/audit/audit.h"
#include "admin/commands/health.h"
#include "admin/context.h"
#include "admin/diagnosis/refusals.h"
#include "base/model/quota.h"
#include "base/os/activity.h"
#include "base/os/degradation.h"
#include "base/os/process_usage.h"

#include <inttypes.h>
#include <unistd.h>

#define MILLISECONDS 1000
#define MICROSECONDS 1000000

struct metric_values {
    struct stream_counters total;
    struct history_status history;
    struct audit_stats audit;
    uint64_t by_cause[CAUSE_COUNT], gaps[2], quotas[QUOTA_COUNT];
    uint64_t is_healthy, can_publish, has_kernel, has_redis_link;
    uint64_t uptime_ms, live, history_max_bytes, audit_age_ms, master_lag_us;
    uint64_t workers, stalled_workers, restarts;
    size_t worker_count;
    bool is_slot_unused[MAX_WORKER_SLOTS];
    uint64_t activity[ACTIVITY_COUNT], is_degraded[DEGRADATION_COUNT];
    uint64_t last_reload_succeeded, failed_handshakes, old_workers;
    uint64_t master_memory, master_descriptors, max_descriptors;
    uint64_t worker_streams[MAX_WORKER_SLOTS];
    uint64_t worker_memory[MAX_WORKER_SLOTS], worker_connections[MAX_WORKER_SLOTS];
    struct refusal_counts refusals;
    uint64_t worker_lag_us[MAX_WORKER_SLOTS], worker_age_ms[MAX_WORKER_SLOTS];
};

/* The label of a metric whose value is an array. `value` returns the label's value for an index, or
 * NULL to leave that element out. */
struct label {
    const char *name;
    size_t count;
    const char *(*value)(size_t index);
};

static const char *state_label(size_t index)
{
    return index == STATE_FREE ? NULL : state_name(index);
}

static const char *protocol_label(size_t index)
{
    return protocol_name(index);
}

static const char *reason_label(size_t index)
{
    return reason_name(index);
}

static const char *stuck_label(size_t index)
{
    return cause_is_leak(index) ? NULL : cause_name(index);
}

static const char *leak_label(size_t index)
{
    return cause_is_leak(index) ? cause_name(index) : NULL;
}

static const char *gap_label(size_t index)
{
    return index == 0 ? "evicted" : "unknown_cursor";
}

static const char *refusing_quota_label(size_t index)
{
    return index < QUOTA_FIRST_EVICTING ? quota_key(index) : NULL;
}

static const char *evicting_quota_label(size_t index)
{
    return index < QUOTA_FIRST_EVICTING ? NULL : quota_key(index);
}

static const char *result_label(size_t index)
{
    return index == 0 ? "ok" : "failed";
}

static const char *degradation_label(size_t index)
{
    return degradation_code(index);
}

static const struct label results = {"result", 2, result_label};
static const struct label degradations = {"code", DEGRADATION_COUNT, degradation_label};
static const struct label states = {"state", STATE_COUNT, state_label};
static const struct label protocols = {"protocol", PROTOCOL_COUNT, protocol_label};
static const struct label reasons = {"reason", REASON_COUNT, reason_label};
static const struct label stuck_causes = {"cause", CAUSE_COUNT, stuck_label};
static const struct label leak_causes = {"cause", CAUSE_COUNT, leak_label};
static const struct label gap_reasons = {"reason", 2, gap_label};
static const struct label refusing_quotas = {"limit", QUOTA_COUNT, refusing_quota_label};
static const struct label evicting_quotas = {"limit", QUOTA_COUNT, evicting_quota_label};

static const uint64_t latency_bounds[HISTOGRAM_BOUNDS] = LATENCY_BOUNDS_US;
static const uint64_t lifetime_bounds[HISTOGRAM_BOUNDS] = LIFETIME_BOUNDS_US;

struct metric {
    const char *name; /* without the sse_broker_ prefix; a counter's name ends in _total */
    const char *help;
    size_t offset;       /* in struct metric_values */
    uint64_t per_second; /* for a duration, how many of its units make a second */
    const struct label *label;
    bool is_by_worker;
    const uint64_t *bounds_us; /* for a histogram, the upper bounds of its buckets */
    bool needs_redis;
};

#define AT(member) .offset = offsetof(struct metric_values, member)
#define RESULTS_AT(symbol) AT(activity[ACTIVITY_##symbol]), .label = &results

static const struct metric metrics[] = {
    {"healthy", "1 if the health command finds no problem.", AT(is_healthy)},
    {"degraded", "1 while any process reports this trouble.", AT(is_degraded),
     .label = &degradations},
    {"uptime_seconds", "Time since the master started.", AT(uptime_ms), MILLISECONDS},

    {"streams", "Live streams.", AT(live)},
    {"streams_by_state", "Live streams in each state.", AT(total.by_state), .label = &states},
    {"streams_by_protocol", "Live streams on each protocol.", AT(total.by_protocol),
     .label = &protocols},
    {"streams_stuck", "Live streams on which nothing has moved for stuck_after.", AT(by_cause),
     .label = &stuck_causes},
    {"streams_leaked", "Leaked streams that have yet to be repaired.", AT(by_cause),
     .label = &leak_causes},
    {"streams_opened_total", "Streams opened, shed ones included.", AT(total.opened)},
    {"streams_ended_total", "Streams completed.", AT(total.by_reason), .label = &reasons},
    {"streams_shed_total", "Subscribers turned away at a limit or while draining.",
     AT(total.shed_count)},
    {"leaks_total", "Leaks that the audit has found.", AT(audit.leaks), .label = &leak_causes},
    {"stream_lifetime_seconds", "How long streams lived, but for those of workers that died.",
     AT(total.lifetime), .bounds_us = lifetime_bounds},
    {"connections", "Connections that the workers hold.", AT(total.connections)},
    {"tls_handshakes_failed_total", "TLS handshakes that failed.", AT(failed_handshakes)},

    {"publishing_up", "1 while publishing works.", AT(can_publish)},
    {"events_published_total", "Events appended to this node's log.", AT(history.published)},
    {"events_delivered_total", "Events written to streams.", AT(total.delivered)},
    {"sent_bytes_total", "Bytes written to streams.", AT(total.bytes)},
    {"heartbeats_total", "Heartbeats written to streams.", AT(total.heartbeats)},
    {"gaps_total", "Gaps in what streams were sent.", AT(gaps), .label = &gap_reasons},
    {"delivery_latency_seconds", "Time from publishing to a write, once for each write.",
     AT(total.latency), .bounds_us = latency_bounds},
    {"spill_bytes", "Bytes that workers hold for clients that could not take them.",
     AT(total.unsent_bytes)},

    {"quota_refusals_total", "Requests refused at a limit for one tenant or publishing subject.",
     AT(quotas), .label = &refusing_quotas},
    {"tenant_evictions_total", "Events and ends evicted because of their tenant's size.",
     AT(quotas), .label = &evicting_quotas},

    {"history_events", "Events retained.", AT(history.events)},
    {"history_bytes", "Size of the event log.", AT(history.bytes)},
    {"history_max_bytes", "The configured history.max_bytes.", AT(history_max_bytes)},
    {"history_oldest_age_seconds", "Age of the oldest event retained.", AT(history.oldest_age_ms),
     MILLISECONDS},

    {"workers", "Running workers.", AT(workers)},
    {"workers_stalled", "Workers whose loop has stood still for stuck_after.", AT(stalled_workers)},
    {"worker_restarts_total", "Workers started in place of one that ended.", AT(restarts)},
    {"worker_streams", "A worker's live streams.", AT(worker_streams), .is_by_worker = true},
    {"worker_loop_lag_seconds", "How late a worker's loop last ran its timer.", AT(worker_lag_us),
     MICROSECONDS, .is_by_worker = true},
    {"worker_loop_age_seconds", "Time since a worker's loop last ran its timer.", AT(worker_age_ms),
     MILLISECONDS, .is_by_worker = true},
    {"master_loop_lag_seconds", "How late the master's loop last ran its timer.", AT(master_lag_us),
     MICROSECONDS},

    {"master_resident_memory_bytes", "The master's resident memory.", AT(master_memory)},
    {"worker_resident_memory_bytes", "A worker's resident memory.", AT(worker_memory),
     .is_by_worker = true},
    {"master_open_descriptors", "The master's open file descriptors.", AT(master_descriptors)},
    {"worker_connections", "A worker's connections, of one descriptor each.",
     AT(worker_connections), .is_by_worker = true},
    {"max_descriptors", "The limit on each process's file descriptors.", AT(max_descriptors)},

    {"reloads_total", "Reloads of the configuration.", RESULTS_AT(RELOADS)},
    {"config_last_reload_successful", "0 if the last reload was refused.",
     AT(last_reload_succeeded)},
    {"config_last_reload_success_timestamp_seconds", "When the configuration was last loaded.",
     AT(activity[ACTIVITY_CONFIG_LOADED_MS]), MILLISECONDS},
    {"upgrades_total", "Upgrades in place.", RESULTS_AT(UPGRADES)},
    {"workers_retiring", "Workers from before an upgrade that are still running.", AT(old_workers)},
    {"backups_total", "Backups that have ended.", RESULTS_AT(BACKUPS)},
    {"backup_last_success_timestamp_seconds", "When the last backup succeeded, or 0.",
     AT(activity[ACTIVITY_LAST_BACKUP_MS]), MILLISECONDS},
    {"compactions_total", "Passes that rewrote or checked segments.", RESULTS_AT(COMPACTIONS)},

    {"key_set_fetches_total", "Fetches of issuers' key sets.", RESULTS_AT(KEY_SET_FETCHES)},
    {"authorize_calls_total", "Calls to auth.authorize_url.", RESULTS_AT(AUTHORIZE_CALLS)},
    {"presence_members", "Members, summed over the topics.",
     AT(activity[ACTIVITY_PRESENCE_MEMBERS])},
    {"webhook_calls_total", "Attempts to deliver a webhook.", RESULTS_AT(WEBHOOK_CALLS)},
    {"webhooks_queued", "Webhooks that have not been delivered.",
     AT(activity[ACTIVITY_WEBHOOKS_QUEUED])},
    {"webhooks_dropped_total", "Webhooks that were dropped undelivered.",
     AT(activity[ACTIVITY_WEBHOOKS_DROPPED])},

    {"audit_kernel_up", "1 if the audit can ask the kernel about sockets.", AT(has_kernel)},
    {"audit_age_seconds", "Time since the audit last finished a pass.", AT(audit_age_ms),
     MILLISECONDS},
    {"audit_cpu_seconds_total", "Processor time spent on the audit.", AT(audit.cpu_us),
     MICROSECONDS},

    {"redis_up", "1 while this node is connected to Redis.", AT(has_redis_link),
     .needs_redis = true},
    {"redis_lag_events", "Events in Redis that this node has yet to read.",
     AT(history.redis.lag_events), .needs_redis = true},
    {"redis_lag_seconds", "Time since this node last knew that it had every event.",
     AT(history.redis.lag_ms), MILLISECONDS, .needs_redis = true},
    {"redis_reconnects_total", "Times that the link to Redis was made again.",
     AT(history.redis.reconnects), .needs_redis = true},
};

/* `table` is a worker's, or NULL for the master's. */
static void gather_degradations(struct metric_values *all, const struct degradation_table *table)
{
    char message[DEGRADATION_MESSAGE_BYTES];
    for (enum degradation kind = 0; kind < DEGRADATION_COUNT; kind++)
        all->is_degraded[kind] |= degradation_read(table, kind, message);
}

static void gather_workers(struct metric_values *all, const struct admin *admin)
{
    all->worker_count = admin->totals->worker_count;
    all->restarts = admin->totals->earlier_restarts;
    for (size_t i = 0; i < all->worker_count; i++) {
        const struct worker_entry *worker = &admin->totals->workers[i];
        all->restarts += worker_entry_restarts(worker);
        all->is_slot_unused[i] = worker_entry_is_unused(worker);
        if (!worker->stream_table)
            continue;
        struct worker_condition condition =
            worker_entry_condition(worker, admin->config->liveness.stuck_after_ms);
        struct loop_heartbeat loop;
        stream_table_read_loop_heartbeat(worker->stream_table, &loop);
        struct stream_counters counters;
        stream_table_read_counters(worker->stream_table, &counters);
        gather_degradations(all, stream_table_degradations(worker->stream_table));
        all->workers++;
        all->old_workers += worker->is_old;
        all->worker_connections[i] = counters.connections;
        all->worker_memory[i] = process_resident_bytes(worker->pid);
        all->stalled_workers += worker_is_stalled(&condition);
        all->worker_streams[i] = condition.streams;
        all->worker_lag_us[i] = loop.lag_us;
        all->worker_age_ms[i] = worker_loop_age_ms(&condition);
    }
}

static void gather(struct metric_values *all, const struct stats_snapshot *snapshot)
{
    const struct admin *admin = snapshot->admin;
    const struct audit_stats *audit = audit_stats(admin->audit);
    *all = (struct metric_values){
        .total = snapshot->total,
        .history = snapshot->history,
        .audit = *audit,
        .gaps = {snapshot->total.gaps_evicted, snapshot->total.gaps_unknown_cursor},
        .is_healthy = health_is_good(snapshot),
        .can_publish = !snapshot->history.error,
        .has_kernel = audit->has_kernel,
        .has_redis_link = snapshot->history.redis.connected,
        .uptime_ms = clock_since(snapshot->now_ms, admin->started_ms),
        .live = counters_live(&snapshot->total),
        .history_max_bytes = admin->config->history.max_bytes,
        .audit_age_ms = clock_since(snapshot->now_ms, audit->finished_ms),
        .master_lag_us = admin->lag.latest_us,
        .master_memory = process_resident_bytes(getpid()),
        .master_descriptors = process_open_descriptors(),
        .max_descriptors = process_max_descriptors(),
    };
    memcpy(all->by_cause, snapshot->by_cause, sizeof all->by_cause);
    quota_counts(all->quotas);
    all->quotas[QUOTA_STREAMS] = snapshot->total.tenant_sheds;
    activity_read(all->activity);
    all->last_reload_succeeded = !all->activity[ACTIVITY_LAST_RELOAD_FAILED];
    refusals_sum(admin, &all->refusals);
    all->failed_handshakes =
        refusal_counts_get(&all->refusals, refusal_kind_of(REFUSAL_TLS_HANDSHAKE));
    gather_degradations(all, NULL);
    gather_workers(all, admin);
}

static void end_sample(struct buffer *out, uint64_t value, uint64_t per_second)
{
    if (per_second)
        buffer_printf(out, " %.15g\n", (double)value / (double)per_second);
    else
        buffer_printf(out, " %" PRIu64 "\n", value);
}

static void write_histogram(struct buffer *out, const struct metric *metric,
                            const struct histogram *histogram)
{
    uint64_t count = 0;
    for (size_t i = 0; i < HISTOGRAM_BOUNDS; i++) {
        count += histogram->buckets[i];
        buffer_printf(out, "sse_broker_%s_bucket{le=\"%g\"}", metric->name,
                      (double)metric->bounds_us[i] / MICROSECONDS);
        end_sample(out, count, 0);
    }
    count += histogram->buckets[HISTOGRAM_BOUNDS];
    buffer_printf(out, "sse_broker_%s_bucket{le=\"+Inf\"}", metric->name);
    end_sample(out, count, 0);
    buffer_printf(out, "sse_broker_%s_sum", metric->name);
    end_sample(out, histogram->sum_us, MICROSECONDS);
    buffer_printf(out, "sse_broker_%s_count", metric->name);
    end_sample(out, count, 0);
}

static void write_samples(struct buffer *out, const struct metric *metric, const uint64_t *values,
                          const struct metric_values *all)
{
    const struct label *label = metric->label;
    size_t count = label ? label->count : metric->is_by_worker ? all->worker_count : 1;
    for (size_t i = 0; i < count; i++) {
        if (label ? !label->value(i) : metric->is_by_worker && all->is_slot_unused[i])
            continue;
        buffer_printf(out, "sse_broker_%s", metric->name);
        if (label)
            buffer_printf(out, "{%s=\"%s\"}", label->name, label->value(i));
        else if (metric->is_by_worker)
            buffer_printf(out, "{worker=\"%zu\"}", i);
        end_sample(out, values[i], metric->per_second);
    }
}

static void write_heading(struct buffer *out, const char *name, const char *help, const char *type)
{
    buffer_printf(out, "# HELP sse_broker_%s %s\n# TYPE sse_broker_%s %s\n", name, help, name,
                  type);
}

static void write_label_value(struct buffer *out, const char *value)
{
    /* A scraper refuses the whole page if a label is not UTF-8. */
    bool is_printable = text_is_printable(text_from(value));
    for (const char *at = value; *at; at++)
        buffer_printf(out, "%s%c", *at == '"' || *at == '\\' ? "\\" : "",
                      is_printable || (*at >= ' ' && *at <= '~') ? *at : '?');
}

/* True if an earlier certificate of the listener has the same file, and so the same labels. */
static bool is_repeated(const struct config_listener *listener, size_t index)
{
    for (size_t i = 0; i < index; i++)
        if (strcmp(config_certificate_at(listener, i)->cert.path,
                   config_certificate_at(listener, index)->cert.path) == 0)
            return true;
    return false;
}

static void write_certificates(struct buffer *out, const struct config *config)
{
    static const char name[] = "certificate_expiry_timestamp_seconds";
    if (config_count_all_certificates(config) > 0)
        write_heading(out, name, "When a certificate in use expires, in Unix time.", "gauge");
    for (size_t i = 0; i < config->listener_count; i++) {
        const struct config_listener *listener = &config->listeners[i];
        char address[ADDRESS_TEXT_BYTES];
        address_format(&listener->address, address);
        for (size_t j = 0; j < config_certificate_count(listener); j++) {
            if (is_repeated(listener, j))
                continue;
            buffer_printf(out, "sse_broker_%s{listener=\"", name);
            write_label_value(out, address);
            buffer_append_text(out, TEXT("\",file=\""));
            write_label_value(out, config_certificate_at(listener, j)->cert.path);
            buffer_printf(out, "\"} %" PRId64 "\n", config_certificate_at(listener, j)->expires);
        }
    }
}

static void write_refusal_count(struct buffer *out, struct refusal_kind kind, uint64_t count)
{
    buffer_printf(out, "sse_broker_requests_refused_total{status=\"%u\",code=\"%s\"}", kind.status,
                  refusal_code_name(kind.code));
    end_sample(out, count, 0);
}

/* The usual kinds are there from the start, since increase() misses a series' first value. */
static void write_refusals(struct buffer *out, const struct refusal_counts *counts)
{
    write_heading(out, "requests_refused_total",
                  "Error answers, failed commands, shed subscribers and failed TLS handshakes.",
                  "counter");
    for (size_t i = 0; i < REFUSAL_KINDS && counts->kinds[i].count > 0; i++)
        write_refusal_count(out, counts->kinds[i].kind, counts->kinds[i].count);
    struct refusal_counts written = {0};
    refusal_counts_merge(&written, counts);
    for (unsigned code = ERROR_NONE + 1; code < REFUSAL_CODE_COUNT; code++) {
        if (refusal_counts_get(&written, refusal_kind_of(code)) == 0)
            write_refusal_count(out, refusal_kind_of(code), 0);
        refusal_counts_add(&written, refusal_kind_of(code), 1);
    }
}

void metrics_write(const struct stats_snapshot *snapshot, struct buffer *out)
{
    struct metric_values all;
    gather(&all, snapshot);
    write_heading(out, "build_info", "The running version.", "gauge");
    buffer_append_text(out, TEXT("sse_broker_build_info{version=\"" SSE_BROKER_VERSION "\"} 1\n"));
    write_certificates(out, snapshot->admin->config);
    write_refusals(out, &all.refusals);
    for (const struct metric *metric = metrics; metric < metrics + COUNT_OF(metrics); metric++) {
        const void *values = (const char *)&all + metric->offset;
        if (metric->needs_redis && !snapshot->history.redis.enabled)
            continue;
        if (metric->bounds_us) {
            write_heading(out, metric->name, metric->help, "histogram");
            write_histogram(out, metric, values);
        } else {
            write_heading(out, metric->name, metric->help,
                          strstr(metric->name, "_total") ? "counter" : "gauge");
            write_samples(out, metric, values, &all);
        }
    }
}
