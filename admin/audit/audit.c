/* Schedules the audit and acts on what it finds. Two loops run, each on its own timer:
 *
 * - The pass visits every live stream, waits liveness.audit_interval, and starts again. A stream
 *   that looks leaked becomes a suspect.
 * - The recheck visits only the suspects, so that confirming a leak need not wait for the next
 *   pass.
 *
 * Both work in slices of SLICE_US with a pause after each, so that they do not delay publishing. */
#include "admin/audit/audit.h"

#include "admin/audit/socket_cache.h"
#include "admin/context.h"
#include "base/os/handover.h"
#include "base/os/loop.h"
#include "shm/streams/stream_id.h"

#include <event2/event.h>
#include <inttypes.h>
#include <stdlib.h>
#include <time.h>

#define RECHECK_INTERVAL_MS 200
/* Each slice is followed by a pause of audit_interval / PAUSE_DIVISOR, which is 20 ms by default.
 * That limits a pass to a twentieth of a core, however many streams there are. */
#define PAUSE_DIVISOR 250
#define MAX_PAUSE_MS 20
#define LOGGED_TEXT_BYTES 200

struct audit {
    struct admin *admin;
    audit_leak_handler *on_leak;
    struct sock_diag *diag;
    struct audit_stats stats;
    struct {
        struct event *timer;
        bool is_running;
        struct stream_iterator iterator;
        struct socket_cache socket_cache;
        uint64_t started_ms, cpu_us, stuck;
    } pass;
    struct {
        struct event *timer;
        struct stream_iterator iterator;
        bool is_needed; /* a suspect has yet to be observed a second time */
    } recheck;
};

static void set_timer(struct event *timer, uint64_t ms)
{
    if (!loop_set_timer(timer, ms))
        logging_error("audit: cannot set a timer: out of memory");
}

static uint64_t pause_ms(const struct audit *audit)
{
    return min_u64(audit->admin->config->liveness.audit_interval_ms / PAUSE_DIVISOR, MAX_PAUSE_MS);
}

static uint64_t thread_cpu_us(void)
{
    struct timespec time = {0};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (uint64_t)time.tv_sec * 1000000 + (uint64_t)time.tv_nsec / 1000;
}

/* Adds the time of a finished slice to the statistics, and returns its CPU time. */
static uint64_t record_slice_time(struct audit *audit, struct slice slice, uint64_t began_cpu_us)
{
    struct audit_stats *stats = &audit->stats;
    uint64_t cpu_us = thread_cpu_us() - began_cpu_us;
    stats->cpu_us += cpu_us;
    stats->longest_slice_cpu_us = max_u64(stats->longest_slice_cpu_us, cpu_us);
    stats->longest_slice_us =
        max_u64(stats->longest_slice_us, clock_monotonic_us() - (slice.end_us - SLICE_US));
    return cpu_us;
}

static struct text truncate_for_log(struct text text)
{
    return (struct text){text.bytes, min_u64(text.length, LOGGED_TEXT_BYTES)};
}

static void describe_stream(struct buffer *out, const struct stream_snapshot *stream,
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
        buffer_append_json(out, truncate_for_log(stream->identity.subject));
    }
    buffer_append_text(out, TEXT("; topics:"));
    for (struct text rest = truncate_for_log(stream->selectors), topic;
         text_split(&rest, '\n', &topic);) {
        buffer_append_text(out, TEXT(" "));
        buffer_append_json(out, topic);
    }
}

static void log_leak(const struct stream_info *info, uint64_t now_ms)
{
    char id[STREAM_ID_BYTES];
    stream_id_format(info->serial, info->stream.handle, id);
    struct buffer description = {0};
    describe_stream(&description, &info->stream, now_ms);
    logging_warning("stream %s of worker %ld leaked (%s: %s); repairing it; %.*s", id,
                    (long)info->pid, cause_name(info->verdict.cause),
                    cause_description(info->verdict.cause), TEXT_FORMAT(buffer_text(&description)));
    buffer_free(&description);
}

static void report_leak(struct audit *audit, const struct iterator_item *item,
                        const struct stream_snapshot *observed, enum stream_cause cause)
{
    struct buffer text = {0};
    struct stream_info info = {.pid = item->worker->pid, .serial = item->worker->serial};
    if (!stream_info_read(&info, item->worker->stream_table, NULL, observed->handle, &text))
        info.stream = *observed;
    info.verdict = (struct verdict){cause, 0};
    audit->stats.leaks[cause]++;
    log_leak(&info, item->condition.now_ms);
    audit->on_leak(audit->admin, &info);
    buffer_free(&text);
}

static void repair(struct audit *audit, const struct iterator_item *item,
                   struct stream_handle handle)
{
    const struct master_api *master = &audit->admin->master;
    master->repair(master->context, item->worker->serial, handle);
}

static void schedule_recheck(struct audit *audit)
{
    audit->recheck.is_needed = true;
    if (!evtimer_pending(audit->recheck.timer, NULL))
        set_timer(audit->recheck.timer, RECHECK_INTERVAL_MS);
}

/* Applies the rules to one observation of a stream and stores the finding. Reports and repairs a
 * newly confirmed leak, or schedules the recheck of a suspect. */
static void observe(struct audit *audit, const struct iterator_item *item,
                    const struct stream_snapshot *stream, struct socket_report socket,
                    struct finding *finding)
{
    rules_observe_stall(finding, &socket, item->condition.now_ms);
    bool is_new_leak = rules_observe_leak(finding, stream, &socket, &item->condition);
    if (!findings_put(&item->worker->findings, item->index, finding)) {
        logging_error("audit: cannot keep a finding: out of memory");
    } else if (is_new_leak) {
        report_leak(audit, item, stream, finding->leak);
        repair(audit, item, stream->handle);
    } else if (finding->leak != CAUSE_NONE && !finding->is_confirmed) {
        schedule_recheck(audit);
    }
}

static bool snapshot_live(const struct iterator_item *item, struct stream_snapshot *out,
                          struct buffer *text)
{
    return stream_table_snapshot(item->worker->stream_table, item->index, out, text) &&
           out->status.state != STATE_FREE;
}

static bool visit_in_pass(void *context, const struct iterator_item *item)
{
    struct audit *audit = context;
    struct stream_snapshot stream;
    if (!snapshot_live(item, &stream, NULL))
        return true;
    struct finding finding = findings_copy(&item->worker->findings, stream.handle);
    if (finding.is_confirmed) {
        /* The stream is still there, so repeat the repair request. A stalled worker is skipped,
         * because the first request is still in its queue. */
        if (!worker_is_stalled(&item->condition))
            repair(audit, item, stream.handle);
    } else if (finding.leak == CAUSE_NONE) {
        /* Only streams that are not yet suspects are observed here. The recheck handles the
         * others. */
        observe(
            audit, item, &stream,
            socket_cache_look_up(&audit->pass.socket_cache, audit->diag, &stream.identity.socket),
            &finding);
    }
    audit->pass.stuck += verdict_is_stuck(rules_verdict(&finding, &stream, &item->condition));
    /* If a socket dump has begun, stop iterating so that continue_pass reads it first. */
    return !audit->pass.socket_cache.is_dumping;
}

static void begin_pass(struct audit *audit)
{
    struct stream_counters total;
    worker_totals_sum(audit->admin->totals, &total);
    socket_cache_init(&audit->pass.socket_cache, total.connections);
    audit->pass.is_running = true;
    audit->pass.iterator = (struct stream_iterator){.scope = SCOPE_ALL};
    audit->pass.started_ms = clock_monotonic_ms();
    audit->pass.cpu_us = audit->pass.stuck = 0;
}

/* Runs one slice of the pass. Returns true if the pass is complete. */
static bool continue_pass(struct audit *audit, struct slice slice)
{
    do {
        if (audit->pass.socket_cache.is_dumping)
            socket_cache_read_dump(&audit->pass.socket_cache, audit->diag);
        else if (iterator_run(&audit->pass.iterator, audit->admin, slice, visit_in_pass, audit) ==
                 ITERATOR_DONE)
            return true;
    } while (!slice_is_over(slice));
    return false;
}

static void end_pass(struct audit *audit)
{
    struct audit_stats *stats = &audit->stats;
    socket_cache_free(&audit->pass.socket_cache);
    audit->pass.is_running = false;
    stats->passes++;
    stats->finished_ms = clock_monotonic_ms();
    stats->pass_ms = stats->finished_ms - audit->pass.started_ms;
    stats->pass_cpu_us = audit->pass.cpu_us;
    stats->stuck = audit->pass.stuck;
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
    audit->pass.cpu_us += record_slice_time(audit, slice, began_cpu_us);
    if (is_complete)
        end_pass(audit);
    set_timer(audit->pass.timer,
              is_complete ? audit->admin->config->liveness.audit_interval_ms : pause_ms(audit));
}

static bool visit_in_recheck(void *context, const struct iterator_item *item)
{
    struct audit *audit = context;
    struct stream_snapshot stream;
    if (!snapshot_live(item, &stream, NULL))
        return true;
    struct finding finding = findings_copy(&item->worker->findings, stream.handle);
    if (finding.leak == CAUSE_NONE || finding.is_confirmed)
        return true;
    if (item->condition.now_ms < finding.leak_due_ms)
        audit->recheck.is_needed = true;
    else
        observe(audit, item, &stream, sock_diag_look_up(audit->diag, &stream.identity.socket, true),
                &finding);
    return true;
}

static void on_recheck_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct audit *audit = context;
    struct slice slice = slice_begin();
    uint64_t began_cpu_us = thread_cpu_us();
    enum iterator_result result =
        iterator_run(&audit->recheck.iterator, audit->admin, slice, visit_in_recheck, audit);
    record_slice_time(audit, slice, began_cpu_us);
    if (result != ITERATOR_DONE) {
        set_timer(audit->recheck.timer, pause_ms(audit));
        return;
    }
    audit->recheck.iterator = (struct stream_iterator){.scope = SCOPE_FLAGGED};
    if (audit->recheck.is_needed)
        set_timer(audit->recheck.timer, RECHECK_INTERVAL_MS);
    audit->recheck.is_needed = false;
}

bool audit_inspect_stream(struct audit *audit, const struct iterator_item *item,
                          struct stream_info *out, struct buffer *text)
{
    if (!snapshot_live(item, &out->stream, text))
        return false;
    out->pid = item->worker->pid;
    out->serial = item->worker->serial;
    struct finding finding = findings_copy(&item->worker->findings, out->stream.handle);
    /* If only the kernel's report suggests that the stream is stuck, ask the kernel again, because
     * that report may be as old as the last pass. */
    if (finding.stall != CAUSE_NONE &&
        rules_verdict(NULL, &out->stream, &item->condition).cause == CAUSE_NONE) {
        struct socket_report socket =
            sock_diag_look_up(audit->diag, &out->stream.identity.socket, false);
        rules_observe_stall(&finding, &socket, item->condition.now_ms);
        findings_put(&item->worker->findings, item->index, &finding);
    }
    out->verdict = rules_verdict(&finding, &out->stream, &item->condition);
    return true;
}

static bool kernel_supports_listeners(const struct audit *audit)
{
    const struct config *config = audit->admin->config;
    for (size_t i = 0; i < config->listener_count; i++)
        if (!sock_diag_supports(audit->diag, config->listeners[i].address.storage.ss_family))
            return false;
    return true;
}

struct audit *audit_new(struct admin *admin, audit_leak_handler *on_leak)
{
    struct audit *audit = calloc(1, sizeof *audit);
    if (!audit)
        return NULL;
    audit->admin = admin;
    audit->on_leak = on_leak;
    audit->recheck.iterator.scope = SCOPE_FLAGGED;
    audit->diag = sock_diag_new();
    audit->pass.timer = evtimer_new(admin->base, on_pass_timer, audit);
    audit->recheck.timer = evtimer_new(admin->base, on_recheck_timer, audit);
    if (!audit->diag || !audit->pass.timer || !audit->recheck.timer) {
        audit_free(audit);
        return NULL;
    }
    audit->stats.finished_ms = clock_monotonic_ms();
    audit->stats.has_kernel = kernel_supports_listeners(audit);
    if (!audit->stats.has_kernel)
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
    if (audit->recheck.timer)
        event_free(audit->recheck.timer);
    socket_cache_free(&audit->pass.socket_cache);
    sock_diag_free(audit->diag);
    free(audit);
}

void audit_start(struct audit *audit)
{
    set_timer(audit->pass.timer, 0);
}

void audit_configure(struct audit *audit)
{
    uint64_t due_ms = audit->stats.finished_ms + audit->admin->config->liveness.audit_interval_ms;
    if (!audit->pass.is_running && audit->stats.passes > 0)
        set_timer(audit->pass.timer, clock_since(due_ms, clock_monotonic_ms()));
}

const struct audit_stats *audit_stats(const struct audit *audit)
{
    return &audit->stats;
}

void audit_save(const struct audit *audit, struct buffer *out)
{
    handover_put_struct(out, audit->stats.leaks, sizeof audit->stats.leaks);
}

void audit_restore(struct audit *audit, struct binary_reader *in)
{
    handover_get_struct(in, audit->stats.leaks, sizeof audit->stats.leaks);
}
