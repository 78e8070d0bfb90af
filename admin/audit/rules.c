/* The rules that decide whether a stream is ok, stuck or leaked. See rules.h. */
#include "admin/audit/rules.h"

#include "base/util/clock.h"

#define MIN_GRACE_MS 1000
#define MAX_GRACE_MS 15000
/* When all clients disconnect at once, the last stream ends only after all the others. So the grace
 * period grows with the number of streams. A worker that closes at least this many streams a
 * millisecond causes no false leak report. */
#define CLOSES_PER_MS 10
/* Two ticks are needed, because the first may belong to a loop turn that polled its sockets before
 * the observation. */
#define GRACE_TICKS 2

uint64_t rules_grace_ms(const struct worker_condition *worker)
{
    return min_u64(MIN_GRACE_MS + worker->streams / CLOSES_PER_MS, MAX_GRACE_MS);
}

static enum stream_cause suspected_leak_cause(const struct stream_snapshot *stream,
                                              const struct socket_report *socket,
                                              const struct worker_condition *worker)
{
    /* An unfinished end or a missed deadline suggests a leak only if the worker's loop is running.
     * A stalled worker could not have handled either. */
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
    /* A changed deadline shows that the worker handled the old one, even if the new one is overdue
     * too. */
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
    /* A worker sees only that the socket is full. The kernel also knows whether the peer still
     * answers, so its `unacknowledged` takes precedence. */
    struct verdict by_kernel = stuck_if_overdue(finding->stall, finding->stall_since_ms, worker);
    bool prefer_kernel = by_worker.cause == CAUSE_NONE || by_kernel.cause == CAUSE_UNACKNOWLEDGED;
    return prefer_kernel ? by_kernel : by_worker;
}
