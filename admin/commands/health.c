/* Each problem is one sentence for a person. */
#include "admin/commands/health.h"

#include "admin/context.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

struct problems {
    size_t count;
    struct buffer *list; /* or NULL, to count them only */
};

__attribute__((format(printf, 2, 3))) static void add(struct problems *problems, const char *format,
                                                      ...)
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

static void check_worker(struct problems *problems, const struct seat *seat, uint64_t limit_ms)
{
    if (!seat->slab) {
        add(problems, "worker %ld has ended, and has not been replaced yet", (long)seat->pid);
        return;
    }
    struct worker_condition worker = seat_condition(seat, limit_ms);
    struct slab_pulse pulse;
    slab_read_pulse(seat->slab, &pulse);
    uint64_t behind_ms = clock_since(worker.now_ms, pulse.followed_ms);
    if (pulse.followed_ms == 0)
        add(problems, "worker %ld is starting, and has not read the log yet", (long)seat->pid);
    else if (worker_is_stalled(&worker))
        add(problems, "worker %ld is stalled: its loop has stood still for %" PRIu64 " ms",
            (long)seat->pid, clock_since(worker.now_ms, worker.tick_ms));
    else if (behind_ms > limit_ms)
        add(problems, "worker %ld has not reached the end of the log for %" PRIu64 " ms",
            (long)seat->pid, behind_ms);
}

static void check(struct problems *problems, const struct census *census)
{
    const struct admin *admin = census->admin;
    if (admin->is_draining)
        add(problems, "the broker is draining, and will stop");
    else
        for (size_t i = 0; i < admin->books.seat_count; i++)
            check_worker(problems, &admin->books.seats[i], admin->config->liveness.stuck_after_ms);
    if (census->leaked > 0)
        add(problems, "%" PRIu64 " %s leaked; see ssectl leaked", census->leaked,
            census->leaked == 1 ? "stream is" : "streams are");
    if (census->history.problem)
        add(problems, "publishing fails: %s", census->history.problem);
    if (census->history.is_sync_overdue)
        add(problems, "history.dir has not finished a sync within liveness.stuck_after; a power "
                      "cut would lose acknowledged events");
}

bool health_is_good(const struct census *census)
{
    struct problems problems = {0};
    check(&problems, census);
    return problems.count == 0;
}

void health_write(const struct census *census, struct buffer *out)
{
    struct buffer list = {0};
    struct problems problems = {.list = &list};
    check(&problems, census);
    buffer_printf(out, ",\"healthy\":%s,\"problems\":[%.*s]", problems.count ? "false" : "true",
                  TEXT_FORMAT(buffer_text(&list)));
    out->failed |= list.failed;
    buffer_free(&list);
}
