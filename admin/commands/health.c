/* The health checks. Each finding is one sentence for a person to read. Some are checked here, on
 * each request. The others are degradations that the master or a worker has reported. */
#include "admin/commands/health.h"

#include "admin/context.h"
#include "admin/streams/worker_totals.h"
#include "base/os/degradation.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#define SENTENCE_BYTES 640

struct report {
    bool is_unhealthy;
    struct buffer problems, warnings; /* JSON strings, separated by commas */
    bool is_degraded[DEGRADATION_COUNT];
};

static void append_item(struct buffer *list, const char *text)
{
    if (list->length > 0)
        buffer_append_text(list, TEXT(","));
    buffer_append_json(list, text_from(text));
}

__attribute__((format(printf, 3, 4))) static void
add_finding(struct report *report, enum degradation_effect effect, const char *format, ...)
{
    char sentence[SENTENCE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(sentence, sizeof sentence, format, arguments);
    va_end(arguments);
    report->is_unhealthy |= effect == EFFECT_UNHEALTHY;
    append_item(effect == EFFECT_UNHEALTHY ? &report->problems : &report->warnings, sentence);
}

#define add_problem(report, ...) add_finding(report, EFFECT_UNHEALTHY, __VA_ARGS__)

struct worker_trouble {
    enum {
        TROUBLE_NONE,
        TROUBLE_NOT_SERVING,
        TROUBLE_STALLED,
        TROUBLE_BEHIND,
    } kind;
    char sentence[SENTENCE_BYTES];
};

static bool has_old_worker(const struct admin *admin)
{
    for (size_t i = 0; i < admin->totals->worker_count; i++)
        if (admin->totals->workers[i].is_old && admin->totals->workers[i].stream_table)
            return true;
    return false;
}

static void check_worker(const struct admin *admin, const struct worker_entry *worker,
                         struct worker_trouble *out)
{
    long pid = worker->pid;
    out->kind = worker_entry_is_unused(worker) ? TROUBLE_NONE : TROUBLE_NOT_SERVING;
    if (!worker->stream_table) {
        (void)snprintf(out->sentence, SENTENCE_BYTES,
                       "worker %ld has ended, and has not been replaced yet", pid);
        return;
    }
    uint64_t limit_ms = admin->config->liveness.stuck_after_ms;
    struct worker_condition condition = worker_entry_condition(worker, limit_ms);
    struct loop_heartbeat loop;
    stream_table_read_loop_heartbeat(worker->stream_table, &loop);
    uint64_t behind_ms = clock_since(condition.now_ms, loop.caught_up_ms);
    if (loop.caught_up_ms == 0) {
        /* During an upgrade, the old workers serve until their successors are ready. */
        if (worker->starts == 1 && has_old_worker(admin) && !worker_is_stalled(&condition))
            out->kind = TROUBLE_NONE;
        (void)snprintf(out->sentence, SENTENCE_BYTES,
                       "worker %ld is starting, and has not read the log yet", pid);
    } else if (worker_is_stalled(&condition)) {
        out->kind = TROUBLE_STALLED;
        (void)snprintf(out->sentence, SENTENCE_BYTES,
                       "worker %ld is stalled: its loop has stood still for %" PRIu64 " ms", pid,
                       worker_loop_age_ms(&condition));
    } else if (behind_ms > limit_ms) {
        out->kind = TROUBLE_BEHIND;
        (void)snprintf(out->sentence, SENTENCE_BYTES,
                       "worker %ld has not reached the end of the log for %" PRIu64 " ms", pid,
                       behind_ms);
    } else {
        out->kind = TROUBLE_NONE;
    }
}

void health_log_workers(const struct admin *admin)
{
    bool is_any_stalled = false, is_any_behind = false;
    for (size_t i = 0; !admin->is_draining && i < admin->totals->worker_count; i++) {
        struct worker_trouble trouble;
        check_worker(admin, &admin->totals->workers[i], &trouble);
        if (trouble.kind == TROUBLE_STALLED)
            degradation_report(DEGRADED_WORKER_STALLED, "%s", trouble.sentence);
        else if (trouble.kind == TROUBLE_BEHIND)
            degradation_report(DEGRADED_WORKER_BEHIND, "%s", trouble.sentence);
        is_any_stalled |= trouble.kind == TROUBLE_STALLED;
        is_any_behind |= trouble.kind == TROUBLE_BEHIND;
    }
    if (!is_any_stalled)
        degradation_clear(DEGRADED_WORKER_STALLED);
    if (!is_any_behind)
        degradation_clear(DEGRADED_WORKER_BEHIND);
}

/* Adds what a running worker has reported, or with NULL, what the master has. */
static void add_degradations(struct report *report, const struct worker_entry *worker)
{
    const struct degradation_table *table =
        worker ? stream_table_degradations(worker->stream_table) : NULL;
    for (enum degradation kind = 0; kind < DEGRADATION_COUNT; kind++) {
        char message[DEGRADATION_MESSAGE_BYTES];
        if (!degradation_read(table, kind, message))
            continue;
        report->is_degraded[kind] = true;
        enum degradation_effect effect = degradation_effect(kind);
        if (effect == EFFECT_LOG_ONLY)
            continue;
        if (worker)
            add_finding(report, effect, "worker %ld: %s", (long)worker->pid, message);
        else
            add_finding(report, effect, "%s", message);
    }
}

static void add_workers(struct report *report, const struct admin *admin)
{
    for (size_t i = 0; i < admin->totals->worker_count; i++) {
        const struct worker_entry *worker = &admin->totals->workers[i];
        struct worker_trouble trouble;
        check_worker(admin, worker, &trouble);
        if (trouble.kind != TROUBLE_NONE)
            add_problem(report, "%s", trouble.sentence);
        if (worker->stream_table)
            add_degradations(report, worker);
    }
}

static void report_fill(struct report *report, const struct stats_snapshot *snapshot)
{
    const struct admin *admin = snapshot->admin;
    health_log_workers(admin);
    if (admin->is_draining)
        add_problem(report, "the broker is draining, and will stop");
    else
        add_workers(report, admin);
    if (snapshot->leaked > 0)
        add_problem(report, "%" PRIu64 " %s leaked; see ssectl leaked", snapshot->leaked,
                    snapshot->leaked == 1 ? "stream is" : "streams are");
    if (snapshot->history.error)
        add_problem(report, "publishing fails: %s", snapshot->history.error);
    if (snapshot->history.is_sync_overdue)
        add_problem(report, "history.dir has not finished a sync within liveness.stuck_after; a "
                            "power cut would lose acknowledged events");
    add_degradations(report, NULL);
}

static void report_free(struct report *report)
{
    buffer_free(&report->problems);
    buffer_free(&report->warnings);
}

bool health_is_good(const struct stats_snapshot *snapshot)
{
    struct report report = {0};
    report_fill(&report, snapshot);
    report_free(&report);
    return !report.is_unhealthy;
}

void health_write(const struct stats_snapshot *snapshot, struct buffer *out)
{
    struct report report = {0};
    struct buffer codes = {0};
    report_fill(&report, snapshot);
    for (enum degradation kind = 0; kind < DEGRADATION_COUNT; kind++)
        if (report.is_degraded[kind])
            append_item(&codes, degradation_code(kind));
    buffer_printf(
        out, ",\"healthy\":%s,\"problems\":[%.*s],\"warnings\":[%.*s],\"degraded\":[%.*s]",
        report.is_unhealthy ? "false" : "true", TEXT_FORMAT(buffer_text(&report.problems)),
        TEXT_FORMAT(buffer_text(&report.warnings)), TEXT_FORMAT(buffer_text(&codes)));
    out->failed |= report.problems.failed || report.warnings.failed || codes.failed;
    buffer_free(&codes);
    report_free(&report);
}
