/* Writes the reply to `stats`. All member names are constants of this program, so none needs
 * escaping. */
#include "admin/commands/stats.h"

#include "admin/audit/audit.h"
#include "admin/context.h"

#include <unistd.h>

/* Writes a member's name, after a comma unless it is the first member of an object. */
static void put_name(struct buffer *out, const char *name)
{
    bool is_first = out->length > 0 && out->bytes[out->length - 1] == '{';
    buffer_printf(out, "%s\"%s\":", is_first ? "" : ",", name);
}

static void put_number(struct buffer *out, const char *name, uint64_t number)
{
    put_name(out, name);
    buffer_append_decimal(out, number);
}

static void put_json(struct buffer *out, const char *name, const char *json)
{
    put_name(out, name);
    buffer_append_text(out, text_from(json));
}

static void put_flag(struct buffer *out, const char *name, bool flag)
{
    put_json(out, name, flag ? "true" : "false");
}

static void begin_object(struct buffer *out, const char *name)
{
    put_json(out, name, "{");
}

static void end_object(struct buffer *out)
{
    buffer_append_text(out, TEXT("}"));
}

static void put_causes(struct buffer *out, const char *name, const uint64_t *counts, bool leaks)
{
    begin_object(out, name);
    for (enum stream_cause cause = CAUSE_NONE + 1; cause < CAUSE_COUNT; cause++)
        if (counts[cause] > 0 && cause_is_leak(cause) == leaks)
            put_number(out, cause_name(cause), counts[cause]);
    end_object(out);
}

static void put_breakdowns(struct buffer *out, const struct stream_counters *total)
{
    begin_object(out, "by_state");
    for (enum stream_state state = STATE_FREE + 1; state < STATE_COUNT; state++)
        put_number(out, state_name(state), total->by_state[state]);
    end_object(out);
    begin_object(out, "by_reason");
    for (enum end_reason reason = REASON_NONE + 1; reason < REASON_COUNT; reason++)
        if (total->by_reason[reason] > 0)
            put_number(out, reason_name(reason), total->by_reason[reason]);
    end_object(out);
    begin_object(out, "by_protocol");
    for (enum stream_protocol protocol = 0; protocol < PROTOCOL_COUNT; protocol++)
        put_number(out, protocol_name(protocol), total->by_protocol[protocol]);
    end_object(out);
}

static void put_streams(struct buffer *out, const struct stats_snapshot *snapshot)
{
    const uint64_t *leaks = audit_stats(snapshot->admin->audit)->leaks;
    uint64_t leaked_total = 0;
    for (enum stream_cause cause = 0; cause < CAUSE_COUNT; cause++)
        leaked_total += leaks[cause];

    begin_object(out, "streams");
    put_number(out, "live", counters_live(&snapshot->total));
    put_number(out, "opened", snapshot->total.opened);
    put_number(out, "completed", counters_completed(&snapshot->total));
    put_number(out, "stuck", snapshot->stuck);
    put_number(out, "leaked", snapshot->leaked);
    put_number(out, "leaked_total", leaked_total);
    put_number(out, "shed", snapshot->total.shed_count);
    put_breakdowns(out, &snapshot->total);
    put_causes(out, "stuck_by_cause", snapshot->by_cause, false);
    put_causes(out, "leaked_by_cause", snapshot->by_cause, true);
    put_causes(out, "leaked_total_by_cause", leaks, true);
    end_object(out);
}

static void put_traffic(struct buffer *out, const struct stats_snapshot *snapshot)
{
    const struct stream_counters *total = &snapshot->total;
    begin_object(out, "events");
    put_number(out, "published", snapshot->history.published);
    put_number(out, "delivered", total->delivered);
    put_number(out, "bytes", total->bytes);
    put_number(out, "gaps", total->gaps_evicted + total->gaps_unknown_cursor);
    end_object(out);
    put_number(out, "heartbeats", total->heartbeats);
    put_number(out, "connections", total->connections);
}

static void put_history(struct buffer *out, const struct history_status *history)
{
    begin_object(out, "history");
    put_number(out, "events", history->events);
    put_number(out, "bytes", history->bytes);
    put_number(out, "oldest_age_ms", history->oldest_age_ms);
    end_object(out);
    if (!history->redis.enabled)
        return;
    begin_object(out, "redis");
    put_flag(out, "connected", history->redis.connected);
    put_number(out, "lag_events", history->redis.lag_events);
    put_number(out, "lag_ms", history->redis.lag_ms);
    put_number(out, "reconnects", history->redis.reconnects);
    end_object(out);
}

static void put_worker(struct buffer *out, const struct worker_entry *worker,
                       uint64_t stuck_after_ms)
{
    struct worker_condition condition = worker_entry_condition(worker, stuck_after_ms);
    struct stream_counters counters;
    struct loop_heartbeat loop;
    stream_table_read_counters(worker->stream_table, &counters);
    stream_table_read_loop_heartbeat(worker->stream_table, &loop);
    put_number(out, "pid", (uint64_t)worker->pid);
    put_number(out, "streams", condition.streams);
    put_number(out, "loop_age_ms", worker_loop_age_ms(&condition));
    put_number(out, "restarts", worker_entry_restarts(worker));
    put_number(out, "connections", counters.connections);
    put_number(out, "loop_lag_us", loop.lag_us);
    put_flag(out, "stalled", worker_is_stalled(&condition));
    put_flag(out, "retiring", worker->is_old);
}

static void put_processes(struct buffer *out, const struct admin *admin)
{
    put_json(out, "workers", "[");
    for (size_t i = 0, listed = 0; i < admin->totals->worker_count; i++) {
        if (!admin->totals->workers[i].stream_table)
            continue;
        buffer_append_text(out, listed++ ? TEXT(",{") : TEXT("{"));
        put_worker(out, &admin->totals->workers[i], admin->config->liveness.stuck_after_ms);
        end_object(out);
    }
    buffer_append_text(out, TEXT("]"));
    begin_object(out, "master");
    put_number(out, "pid", (uint64_t)getpid());
    put_number(out, "loop_lag_us", admin->lag.latest_us);
    put_number(out, "max_loop_lag_us", admin->lag.worst_us);
    end_object(out);
}

static void put_listeners(struct buffer *out, const struct config *config)
{
    put_json(out, "listeners", "[");
    for (size_t i = 0; i < config->listener_count; i++) {
        char address[ADDRESS_TEXT_BYTES];
        address_format(&config->listeners[i].address, address);
        buffer_append_text(out, i ? TEXT(",{") : TEXT("{"));
        put_name(out, "address");
        buffer_append_json(out, text_from(address));
        put_flag(out, "tls", config->listeners[i].tls.cert.path != NULL);
        put_flag(out, "proxy_protocol", config->listeners[i].proxy_protocol);
        end_object(out);
    }
    buffer_append_text(out, TEXT("]"));
}

static void put_audit(struct buffer *out, const struct audit_stats *audit, uint64_t now_ms)
{
    begin_object(out, "audit");
    put_json(out, "kernel", audit->has_kernel ? "\"ok\"" : "\"unavailable\"");
    put_number(out, "age_ms", clock_since(now_ms, audit->finished_ms));
    put_number(out, "passes", audit->passes);
    put_number(out, "pass_ms", audit->pass_ms);
    put_number(out, "pass_cpu_us", audit->pass_cpu_us);
    put_number(out, "cpu_us", audit->cpu_us);
    put_number(out, "longest_slice_us", audit->longest_slice_us);
    put_number(out, "longest_slice_cpu_us", audit->longest_slice_cpu_us);
    end_object(out);
}

void stats_write(const struct stats_snapshot *snapshot, struct buffer *out)
{
    const struct admin *admin = snapshot->admin;
    put_streams(out, snapshot);
    put_traffic(out, snapshot);
    put_history(out, &snapshot->history);
    put_processes(out, admin);
    put_listeners(out, admin->config);
    put_audit(out, audit_stats(admin->audit), snapshot->now_ms);
    put_json(out, "version", "\"" SSE_BROKER_VERSION "\"");
    put_number(out, "uptime_ms", clock_since(snapshot->now_ms, admin->started_ms));
    put_flag(out, "draining", admin->is_draining);
}
