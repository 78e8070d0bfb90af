/* Each problem is one sentence for a person. */
#include "admin/commands/health.h"

#include "admin/context.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

struct errors {
    size_t count;
    struct buffer *list; /* or NULL, to count them only */
};

__attribute__((format(printf, 2, 3))) static void add(struct errors *errors, const char *format,
                                                      ...)
{
    errors->count++;
    if (!errors->list)
        return;
    char sentence[640];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(sentence, sizeof sentence, format, arguments);
    va_end(arguments);
    if (errors->count > 1)
        buffer_append_text(errors->list, TEXT(","));
    buffer_append_json(errors->list, text_from(sentence));
}

static void check_worker(struct errors *errors, const struct worker_slot *worker_slot,
                         uint64_t limit_ms)
{
    if (!worker_slot->stream_table) {
        add(errors, "worker %ld has ended, and has not been replaced yet", (long)worker_slot->pid);
        return;
    }
    struct worker_condition worker = worker_slot_condition(worker_slot, limit_ms);
    struct loop_heartbeat loop_heartbeat;
    stream_table_read_loop_heartbeat(worker_slot->stream_table, &loop_heartbeat);
    uint64_t behind_ms = clock_since(worker.now_ms, loop_heartbeat.followed_ms);
    if (loop_heartbeat.followed_ms == 0)
        add(errors, "worker %ld is starting, and has not read the log yet", (long)worker_slot->pid);
    else if (worker_is_stalled(&worker))
        add(errors, "worker %ld is stalled: its loop has stood still for %" PRIu64 " ms",
            (long)worker_slot->pid, clock_since(worker.now_ms, worker.tick_ms));
    else if (behind_ms > limit_ms)
        add(errors, "worker %ld has not reached the end of the log for %" PRIu64 " ms",
            (long)worker_slot->pid, behind_ms);
}

static void check(struct errors *errors, const struct census *census)
{
    const struct admin *admin = census->admin;
    if (admin->is_draining)
        add(errors, "the broker is draining, and will stop");
    else
        for (size_t i = 0; i < admin->books.worker_slot_count; i++)
            check_worker(errors, &admin->books.worker_slots[i],
                         admin->config->liveness.stuck_after_ms);
    if (census->leaked > 0)
        add(errors, "%" PRIu64 " %s leaked; see ssectl leaked", census->leaked,
            census->leaked == 1 ? "stream is" : "streams are");
    if (census->history.error)
        add(errors, "publishing fails: %s", census->history.error);
    if (census->history.is_sync_overdue)
        add(errors, "history.dir has not finished a sync within liveness.stuck_after; a power "
                    "cut would lose acknowledged events");
}

bool health_is_good(const struct census *census)
{
    struct errors errors = {0};
    check(&errors, census);
    return errors.count == 0;
}

void health_write(const struct census *census, struct buffer *out)
{
    struct buffer list = {0};
    struct errors errors = {.list = &list};
    check(&errors, census);
    buffer_printf(out, ",\"healthy\":%s,\"problems\":[%.*s]", errors.count ? "false" : "true",
                  TEXT_FORMAT(buffer_text(&list)));
    out->failed |= list.failed;
    buffer_free(&list);
}
