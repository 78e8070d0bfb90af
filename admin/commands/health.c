/* The health checks. Each problem found is reported as one sentence for a person to read. */
#include "admin/commands/health.h"

#include "admin/context.h"
#include "admin/streams/worker_totals.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

struct problems {
    size_t count;
    struct buffer *list; /* receives JSON strings; NULL if the problems are only counted */
};

__attribute__((format(printf, 2, 3))) static void add_problem(struct problems *problems,
                                                              const char *format, ...)
{
    problems->count++;
    if (!problems->list)
        return;
    char sentence[640];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(sentence, sizeof sentence, format, arguments);
    va_end(arguments);
    if (problems->count > 1)
        buffer_append_text(problems->list, TEXT(","));
    buffer_append_json(problems->list, text_from(sentence));
}

static void check_worker(struct problems *problems, const struct worker_entry *worker,
                         uint64_t limit_ms)
{
    if (!worker->stream_table) {
        add_problem(problems, "worker %ld has ended, and has not been replaced yet",
                    (long)worker->pid);
        return;
    }
    struct worker_condition condition = worker_entry_condition(worker, limit_ms);
    struct loop_heartbeat loop;
    stream_table_read_loop_heartbeat(worker->stream_table, &loop);
    uint64_t behind_ms = clock_since(condition.now_ms, loop.followed_ms);
    if (loop.followed_ms == 0)
        add_problem(problems, "worker %ld is starting, and has not read the log yet",
                    (long)worker->pid);
    else if (worker_is_stalled(&condition))
        add_problem(problems, "worker %ld is stalled: its loop has stood still for %" PRIu64 " ms",
                    (long)worker->pid, worker_loop_age_ms(&condition));
    else if (behind_ms > limit_ms)
        add_problem(problems, "worker %ld has not reached the end of the log for %" PRIu64 " ms",
                    (long)worker->pid, behind_ms);
}

static void find_problems(struct problems *problems, const struct stats_snapshot *snapshot)
{
    const struct admin *admin = snapshot->admin;
    if (admin->is_draining)
        add_problem(problems, "the broker is draining, and will stop");
    else
        for (size_t i = 0; i < admin->totals->worker_count; i++)
            check_worker(problems, &admin->totals->workers[i],
                         admin->config->liveness.stuck_after_ms);
    if (snapshot->leaked > 0)
        add_problem(problems, "%" PRIu64 " %s leaked; see ssectl leaked", snapshot->leaked,
                    snapshot->leaked == 1 ? "stream is" : "streams are");
    if (snapshot->history.error)
        add_problem(problems, "publishing fails: %s", snapshot->history.error);
    if (snapshot->history.is_sync_overdue)
        add_problem(problems,
                    "history.dir has not finished a sync within liveness.stuck_after; a power "
                    "cut would lose acknowledged events");
}

bool health_is_good(const struct stats_snapshot *snapshot)
{
    struct problems problems = {0};
    find_problems(&problems, snapshot);
    return problems.count == 0;
}

void health_write(const struct stats_snapshot *snapshot, struct buffer *out)
{
    struct buffer list = {0};
    struct problems problems = {.list = &list};
    find_problems(&problems, snapshot);
    buffer_printf(out, ",\"healthy\":%s,\"problems\":[%.*s]", problems.count ? "false" : "true",
                  TEXT_FORMAT(buffer_text(&list)));
    out->failed |= list.failed;
    buffer_free(&list);
}
