/* The audit's rules. */
#include "admin/audit/rules.h"

#include "base/util/clock.h"

#define MIN_GRACE_MS 1000
#define MAX_GRACE_MS 15000
/* When every client leaves at once, the last one's end waits for all the others'. This is the
 * slowest pace of closing that raises no alarm. */
#define CLOSES_PER_MS 10
/* The first tick may belong to a turn that polled before the sighting. */
#define GRACE_TICKS 2

uint64_t rules_grace_ms(const struct worker_condition *worker)
{
    return min_u64(MIN_GRACE_MS + worker->streams / CLOSES_PER_MS, MAX_GRACE_MS);
}

static enum stream_cause suspected_leak_cause(const struct stream_snapshot *stream,
                                              const struct socket_report *socket,
                                              const struct worker_condition *worker)
{
    /* The clock accuses only a loop that runs. */
    bool is_running = !worker_is_stalled(worker);
    enum stream_state state = stream->status.state;
    if (is_running && (state == STATE_ERROR || state == STATE_COMPLETE))
        return CAUSE_NOT_COMPLETED;
    if (socket->condition == SOCKET_GONE)
        return CAUSE_SOCKET_GONE;
    if (stream->cause == CAUSE_H2_STREAM_GONE)
        return CAUSE_H2_STREAM_GONE;
    if (is_running && stream->deadline_ms != 0 && worker->tick_ms > stream->deadline_ms)
        return CAUSE_NOT_COMPLETED;
    return CAUSE_NONE;
}

static bool is_grace_over(const struct finding *finding, const struct worker_condition *worker)
{
    if (worker->now_ms < finding->leak_due_ms)
        return false;
    if (worker->ticks - finding->leak_ticks >= GRACE_TICKS)
        return true;
    return worker_is_stalled(worker) && worker_loop_age_ms(worker) >= rules_grace_ms(worker);
}

bool rules_observe_leak(struct finding *finding, const struct stream_snapshot *stream,
                        const struct socket_report *socket, const struct worker_condition *worker)
{
    if (finding->is_confirmed)
        return false;
    enum stream_cause cause = suspected_leak_cause(stream, socket, worker);
    /* A new deadline shows that the old one was served, however late the new one is. */
    bool was_handled =
        cause == CAUSE_NOT_COMPLETED && stream->deadline_ms != finding->leak_deadline_ms;
    if (cause != finding->leak || was_handled) {
        finding->leak = cause;
        finding->leak_due_ms = worker->now_ms + rules_grace_ms(worker);
        finding->leak_ticks = worker->ticks;
        finding->leak_deadline_ms = stream->deadline_ms;
        return false;
    }
    finding->is_confirmed = cause != CAUSE_NONE && is_grace_over(finding, worker);
    return finding->is_confirmed;
}

void rules_observe_stall(struct finding *finding, const struct socket_report *socket,
                         uint64_t now_ms)
{
    if (socket->condition != SOCKET_WINDOW_CLOSED && socket->condition != SOCKET_UNANSWERED) {
        finding->stall = CAUSE_NONE;
        return;
    }
    if (finding->stall == CAUSE_NONE ||
        finding->stall_acknowledged_bytes != socket->acknowledged_bytes) {
        finding->stall_since_ms = now_ms;
        finding->stall_acknowledged_bytes = socket->acknowledged_bytes;
    }
    finding->stall =
        socket->condition == SOCKET_UNANSWERED ? CAUSE_UNACKNOWLEDGED : CAUSE_NOT_READING;
}

static struct verdict stuck_if_overdue(enum stream_cause cause, uint64_t since_ms,
                                       const struct worker_condition *worker)
{
    if (cause == CAUSE_NONE || cause_is_leak(cause) ||
        clock_since(worker->now_ms, since_ms) < worker->stuck_after_ms)
        return (struct verdict){CAUSE_NONE, 0};
    return (struct verdict){cause, since_ms};
}

struct verdict rules_verdict(const struct finding *finding, const struct stream_snapshot *stream,
                             const struct worker_condition *worker)
{
    if (finding && finding->is_confirmed)
        return (struct verdict){finding->leak, 0};
    if (stream->status.state == STATE_FREE)
        return (struct verdict){CAUSE_NONE, 0};
    if (worker_is_stalled(worker))
        return (struct verdict){CAUSE_WORKER_STALLED, worker->tick_ms};

    struct verdict by_worker = stuck_if_overdue(stream->cause, stream->cause_since_ms, worker);
    if (!finding)
        return by_worker;
    /* To a worker, a full socket looks the same whether or not the peer is still there. */
    struct verdict by_kernel = stuck_if_overdue(finding->stall, finding->stall_since_ms, worker);
    bool prefer_kernel = by_worker.cause == CAUSE_NONE || by_kernel.cause == CAUSE_UNACKNOWLEDGED;
    return prefer_kernel ? by_kernel : by_worker;
}
