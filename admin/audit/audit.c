/* Two rounds run on timers of their own: the pass over all streams, and the review of its suspects,
 * so that a leak's second sighting need not wait for the next pass. */
#include "admin/audit/audit.h"

#include "admin/audit/socket_cache.h"
#include "admin/commands/watch_poll.h"
#include "admin/context.h"
#include "base/os/loop.h"
#include "shm/streams/stream_id.h"

#include <event2/event.h>
#include <inttypes.h>
#include <stdlib.h>
#include <time.h>

#define REVIEW_INTERVAL_MS 200
/* A rest of this part of audit_interval follows each slice: 20 ms at the default. That keeps a pass
 * to a twentieth of a core, however many streams there are. */
#define RESTS_PER_INTERVAL 250
#define LONGEST_REST_MS 20
#define LOGGED_TEXT_BYTES 200

struct audit {
    struct admin *admin;
    struct sockdiag *kernel;
    struct audit_record record;
    struct {
        struct event *timer;
        bool is_running;
        struct sweep sweep;
        struct roll roll;
        uint64_t started_ms, cpu_us, stuck;
    } pass;
    struct {
        struct event *timer;
        struct sweep sweep;
        bool is_needed; /* a suspect awaits its second sighting */
    } review;
};

static void set_timer(struct event *timer, uint64_t ms)
{
    if (!loop_set_timer(timer, ms))
        logging_error("audit: cannot set a timer: out of memory");
}

static uint64_t rest_ms(const struct audit *audit)
{
    return min_u64(audit->admin->config->liveness.audit_interval_ms / RESTS_PER_INTERVAL,
                   LONGEST_REST_MS);
}

static uint64_t thread_cpu_us(void)
{
    struct timespec time = {0};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (uint64_t)time.tv_sec * 1000000 + (uint64_t)time.tv_nsec / 1000;
}

/* Returns the slice's CPU time. */
static uint64_t account(struct audit *audit, struct slice slice, uint64_t began_cpu_us)
{
    struct audit_record *record = &audit->record;
    uint64_t cpu_us = thread_cpu_us() - began_cpu_us;
    record->cpu_us += cpu_us;
    record->longest_slice_cpu_us = max_u64(record->longest_slice_cpu_us, cpu_us);
    record->longest_slice_us =
        max_u64(record->longest_slice_us, clock_monotonic_us() - (slice.end_us - SLICE_US));
    return cpu_us;
}

static struct text shortened(struct text text)
{
    return (struct text){text.bytes, min_u64(text.length, LOGGED_TEXT_BYTES)};
}

static void describe_history(struct buffer *out, const struct stream_snapshot *stream,
                             uint64_t now_ms)
{
    buffer_append_text(out, TEXT("trail:"));
    for (size_t i = 0; i < stream->state_history_length; i++)
        buffer_printf(out, "%s %s %" PRIu64 " ms ago", i ? "," : "",
                      state_name(stream->state_history[i].state),
                      clock_since(now_ms, stream->state_history[i].at_ms));
    buffer_printf(out, "; protocol: %s", protocol_name(stream->identity.protocol));
    if (stream->identity.subject.bytes) {
        buffer_append_text(out, TEXT("; subject: "));
        buffer_append_json(out, shortened(stream->identity.subject));
    }
    buffer_append_text(out, TEXT("; topics:"));
    for (struct text rest = shortened(stream->selectors), topic; text_split(&rest, '\n', &topic);) {
        buffer_append_text(out, TEXT(" "));
        buffer_append_json(out, topic);
    }
}

static void log_leak(const struct view *view, uint64_t now_ms)
{
    char id[STREAM_ID_BYTES];
    stream_id_format(view->serial, view->stream.handle, id);
    struct buffer history = {0};
    describe_history(&history, &view->stream, now_ms);
    logging_warning("stream %s of worker %ld leaked (%s: %s); repairing it; %.*s", id,
                    (long)view->pid, cause_name(view->verdict.cause),
                    cause_description(view->verdict.cause), TEXT_FORMAT(buffer_text(&history)));
    buffer_free(&history);
}

static void announce_leak(struct audit *audit, const struct sweep_stop *stop,
                          const struct stream_snapshot *sighted, enum stream_cause cause)
{
    struct buffer text = {0};
    struct view view = {.pid = stop->worker_slot->pid, .serial = stop->worker_slot->serial};
    if (!view_by_handle(&view, stop->worker_slot->stream_table, NULL, sighted->handle, &text))
        view.stream = *sighted;
    view.verdict = (struct verdict){cause, 0};
    audit->record.leaks[cause]++;
    log_leak(&view, stop->worker.now_ms);
    watch_leak(audit->admin->watch, &view);
    buffer_free(&text);
}

static void repair(struct audit *audit, const struct sweep_stop *stop, struct stream_handle handle)
{
    const struct master_api *host = &audit->admin->host;
    host->repair(host->context, stop->worker_slot->serial, handle);
}

static void ask_for_review(struct audit *audit)
{
    audit->review.is_needed = true;
    if (!evtimer_pending(audit->review.timer, NULL))
        set_timer(audit->review.timer, REVIEW_INTERVAL_MS);
}

static void sight(struct audit *audit, const struct sweep_stop *stop,
                  const struct stream_snapshot *stream, struct socket_report socket,
                  struct finding *finding)
{
    verdict_sight_stall(finding, &socket, stop->worker.now_ms);
    bool is_new_leak = verdict_sight_leak(finding, stream, &socket, &stop->worker);
    if (!findings_put(&stop->worker_slot->findings, stop->index, finding)) {
        logging_error("audit: cannot keep a finding: out of memory");
    } else if (is_new_leak) {
        announce_leak(audit, stop, stream, finding->leak);
        repair(audit, stop, stream->handle);
    } else if (finding->leak != CAUSE_NONE && !finding->is_confirmed) {
        ask_for_review(audit);
    }
}

static bool snapshot_live(const struct sweep_stop *stop, struct stream_snapshot *out,
                          struct buffer *text)
{
    return stream_table_snapshot(stop->worker_slot->stream_table, stop->index, out, text) &&
           out->status.state != STATE_FREE;
}

static bool visit_in_pass(void *context, const struct sweep_stop *stop)
{
    struct audit *audit = context;
    struct stream_snapshot stream;
    if (!snapshot_live(stop, &stream, NULL))
        return true;
    struct finding finding = findings_copy(&stop->worker_slot->findings, stream.handle);
    if (finding.is_confirmed) {
        /* A stalled worker still has the first request in its queue. */
        if (!worker_is_stalled(&stop->worker))
            repair(audit, stop, stream.handle);
    } else if (finding.leak == CAUSE_NONE) {
        /* Suspects are the review's business. */
        sight(audit, stop, &stream,
              roll_ask(&audit->pass.roll, audit->kernel, &stream.identity.socket), &finding);
    }
    audit->pass.stuck += verdict_is_stuck(verdict_give(&finding, &stream, &stop->worker));
    return !audit->pass.roll.is_dumping;
}

static void begin_pass(struct audit *audit)
{
    struct stream_counters total;
    books_total(&audit->admin->books, &total);
    roll_begin(&audit->pass.roll, total.connections);
    audit->pass.is_running = true;
    audit->pass.sweep = (struct sweep){.scope = SWEEP_ALL};
    audit->pass.started_ms = clock_monotonic_ms();
    audit->pass.cpu_us = audit->pass.stuck = 0;
}

/* True if the pass is complete. */
static bool continue_pass(struct audit *audit, struct slice slice)
{
    do {
        if (audit->pass.roll.is_dumping)
            roll_read_dump(&audit->pass.roll, audit->kernel);
        else if (sweep_run(&audit->pass.sweep, audit->admin, slice, visit_in_pass, audit) ==
                 SWEEP_DONE)
            return true;
    } while (!slice_is_over(slice));
    return false;
}

static void end_pass(struct audit *audit)
{
    struct audit_record *record = &audit->record;
    roll_end(&audit->pass.roll);
    audit->pass.is_running = false;
    record->passes++;
    record->finished_ms = clock_monotonic_ms();
    record->pass_ms = record->finished_ms - audit->pass.started_ms;
    record->pass_cpu_us = audit->pass.cpu_us;
    record->stuck = audit->pass.stuck;
}

static void on_pass_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct audit *audit = context;
    struct slice slice = slice_begin();
    uint64_t began_cpu_us = thread_cpu_us();
    if (!audit->pass.is_running)
        begin_pass(audit);
    bool is_complete = continue_pass(audit, slice);
    audit->pass.cpu_us += account(audit, slice, began_cpu_us);
    if (is_complete)
        end_pass(audit);
    set_timer(audit->pass.timer,
              is_complete ? audit->admin->config->liveness.audit_interval_ms : rest_ms(audit));
}

static bool visit_in_review(void *context, const struct sweep_stop *stop)
{
    struct audit *audit = context;
    struct stream_snapshot stream;
    if (!snapshot_live(stop, &stream, NULL))
        return true;
    struct finding finding = findings_copy(&stop->worker_slot->findings, stream.handle);
    if (finding.leak == CAUSE_NONE || finding.is_confirmed)
        return true;
    if (stop->worker.now_ms < finding.leak_due_ms)
        audit->review.is_needed = true;
    else
        sight(audit, stop, &stream, sockdiag_look_up(audit->kernel, &stream.identity.socket, true),
              &finding);
    return true;
}

static void on_review_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct audit *audit = context;
    struct slice slice = slice_begin();
    uint64_t began_cpu_us = thread_cpu_us();
    enum sweep_result result =
        sweep_run(&audit->review.sweep, audit->admin, slice, visit_in_review, audit);
    account(audit, slice, began_cpu_us);
    if (result != SWEEP_DONE) {
        set_timer(audit->review.timer, rest_ms(audit));
        return;
    }
    audit->review.sweep = (struct sweep){.scope = SWEEP_FLAGGED};
    if (audit->review.is_needed)
        set_timer(audit->review.timer, REVIEW_INTERVAL_MS);
    audit->review.is_needed = false;
}

bool audit_view(struct audit *audit, const struct sweep_stop *stop, struct view *out,
                struct buffer *text)
{
    if (!snapshot_live(stop, &out->stream, text))
        return false;
    out->pid = stop->worker_slot->pid;
    out->serial = stop->worker_slot->serial;
    struct finding finding = findings_copy(&stop->worker_slot->findings, out->stream.handle);
    /* Where the kernel alone accuses a stream, it is asked again: its word may be a pass old. */
    if (finding.stall != CAUSE_NONE &&
        verdict_give(NULL, &out->stream, &stop->worker).cause == CAUSE_NONE) {
        struct socket_report socket =
            sockdiag_look_up(audit->kernel, &out->stream.identity.socket, false);
        verdict_sight_stall(&finding, &socket, stop->worker.now_ms);
        findings_put(&stop->worker_slot->findings, stop->index, &finding);
    }
    out->verdict = verdict_give(&finding, &out->stream, &stop->worker);
    return true;
}

static bool kernel_knows_listeners(const struct audit *audit)
{
    const struct config *config = audit->admin->config;
    for (size_t i = 0; i < config->listener_count; i++)
        if (!sockdiag_knows(audit->kernel, config->listeners[i].address.storage.ss_family))
            return false;
    return true;
}

struct audit *audit_new(struct admin *admin)
{
    struct audit *audit = calloc(1, sizeof *audit);
    if (!audit)
        return NULL;
    audit->admin = admin;
    audit->review.sweep.scope = SWEEP_FLAGGED;
    audit->kernel = sockdiag_new();
    audit->pass.timer = evtimer_new(admin->base, on_pass_timer, audit);
    audit->review.timer = evtimer_new(admin->base, on_review_timer, audit);
    if (!audit->kernel || !audit->pass.timer || !audit->review.timer) {
        audit_free(audit);
        return NULL;
    }
    audit->record.finished_ms = clock_monotonic_ms();
    audit->record.has_kernel = kernel_knows_listeners(audit);
    if (!audit->record.has_kernel)
        logging_warning(
            "audit: the kernel cannot be asked about sockets, so socket_gone leaks will go "
            "unseen; allow AF_NETLINK, and load tcp_diag and unix_diag");
    return audit;
}

void audit_free(struct audit *audit)
{
    if (!audit)
        return;
    if (audit->pass.timer)
        event_free(audit->pass.timer);
    if (audit->review.timer)
        event_free(audit->review.timer);
    roll_end(&audit->pass.roll);
    sockdiag_free(audit->kernel);
    free(audit);
}

void audit_start(struct audit *audit)
{
    set_timer(audit->pass.timer, 0);
}

void audit_configure(struct audit *audit)
{
    uint64_t due_ms = audit->record.finished_ms + audit->admin->config->liveness.audit_interval_ms;
    if (!audit->pass.is_running && audit->record.passes > 0)
        set_timer(audit->pass.timer, clock_since(due_ms, clock_monotonic_ms()));
}

const struct audit_record *audit_record(const struct audit *audit)
{
    return &audit->record;
}
