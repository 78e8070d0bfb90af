/* Polls for the changes that `watch` reports. They come from three sources:
 *
 * - Opened and ended streams come from the two rings in each worker's stream table.
 * - Stuck and recovered streams come from a periodic check of the streams that may be stuck.
 * - The streams that a dead worker left open come from its stream table, which is kept until they
 *   have been reported. */
#include "admin/commands/watch_poll.h"

#include "admin/audit/audit.h"
#include "admin/context.h"
#include "base/os/handover.h"
#include "base/os/loop.h"

#include <event2/event.h>
#include <stdlib.h>

/* Polling must be frequent, because an ended stream can be read only until STREAM_TABLE_KEPT_ENDED
 * more have ended. */
#define POLL_MS 10
#define STUCK_CHECK_INTERVAL_MS 200
/* How long a dead worker's streams wait for a watcher to have room. After that they are reported
 * regardless, and those that do not fit count as missed. */
#define DEAD_WORKER_TIMEOUT_MS 10000
#define MAX_DEAD_WORKERS CONFIG_MAX_WORKERS
#define FINISH_US 100000

/* How far one worker's rings have been read. */
struct ring_positions {
    uint64_t serial;
    uint64_t next[2]; /* the next position to read, indexed by enum stream_table_ring */
};

struct dead_worker {
    struct list node;
    struct worker_entry worker; /* has no findings */
    struct stream_table *stream_table;
    struct ring_positions read_positions;
    uint64_t died_ms;
    uint32_t index;      /* the next slot to read */
    uint64_t unreported; /* live streams that have yet to be reported */
};

struct watch {
    struct admin *admin;
    struct list watchers;
    struct event *timer; /* pending while anyone watches */
    struct ring_positions read_positions[MAX_WORKER_SLOTS];
    size_t next_worker; /* the worker to read first; it rotates, for fairness */
    struct list dead;
    size_t dead_count;
    struct stream_iterator iterator;
    uint64_t stuck_check_due_ms;
    /* The first stuck check is done; it reports nothing, because what it finds is not a change. */
    bool has_baseline;
    struct buffer text;
};

static void report_ring_entry(struct watch *watch, const struct worker_entry *worker,
                              enum stream_table_ring ring, uint64_t position)
{
    struct stream_info info = {.pid = worker->pid, .serial = worker->serial};
    struct stream_handle handle;
    if (!stream_table_ring_read(worker->stream_table, ring, position, &handle) ||
        !stream_info_read(&info, worker->stream_table, &worker->findings, handle, &watch->text))
        watchers_add_missed(&watch->watchers, 1);
    else if (ring == RING_OPENED)
        watchers_report_change(&watch->watchers, watch->admin, "opened", &info,
                               info.stream.opened_ms);
    else
        watchers_report_change(&watch->watchers, watch->admin, "ended", &info,
                               stream_info_changed_ms(&info));
}

/* Reports the ring's entries from *position up to `end`. Returns false if the slice ended first. */
static bool read_ring(struct watch *watch, const struct worker_entry *worker,
                      enum stream_table_ring ring, uint64_t end, uint64_t *position,
                      struct slice slice)
{
    if (*position < end && end - *position > STREAM_TABLE_RING_ENTRIES) {
        watchers_add_missed(&watch->watchers, end - STREAM_TABLE_RING_ENTRIES - *position);
        *position = end - STREAM_TABLE_RING_ENTRIES;
    }
    while (*position < end) {
        report_ring_entry(watch, worker, ring, (*position)++);
        if (slice_is_over(slice))
            break;
    }
    return *position >= end;
}

/* The ended count is read before the opened count, so that a stream's end is never reported before
 * its opening. */
static bool read_rings(struct watch *watch, const struct worker_entry *worker,
                       struct ring_positions *read_positions, struct slice slice)
{
    uint64_t ended = stream_table_ring_count(worker->stream_table, RING_ENDED);
    uint64_t opened = stream_table_ring_count(worker->stream_table, RING_OPENED);
    return read_ring(watch, worker, RING_OPENED, opened, &read_positions->next[RING_OPENED],
                     slice) &&
           read_ring(watch, worker, RING_ENDED, ended, &read_positions->next[RING_ENDED], slice);
}

static struct ring_positions *read_positions_of(struct watch *watch,
                                                const struct worker_entry *worker)
{
    struct ring_positions *read_positions =
        &watch->read_positions[worker - watch->admin->totals->workers];
    if (read_positions->serial != worker->serial)
        *read_positions = (struct ring_positions){.serial = worker->serial};
    return read_positions;
}

static bool read_running_workers(struct watch *watch, struct slice slice)
{
    const struct worker_totals *totals = watch->admin->totals;
    for (size_t i = 0; i < totals->worker_count; i++) {
        const struct worker_entry *worker =
            &totals->workers[watch->next_worker++ % totals->worker_count];
        if (worker->stream_table &&
            !read_rings(watch, worker, read_positions_of(watch, worker), slice))
            return false;
    }
    return true;
}

/* Reports the streams that were live when the worker died as ended. Returns false if the slice
 * ended first. */
static bool report_live_streams(struct watch *watch, struct dead_worker *dead, struct slice slice)
{
    struct stream_info info = {.pid = dead->worker.pid, .serial = dead->worker.serial};
    for (uint32_t end = stream_table_high_water(dead->stream_table); dead->index < end;
         dead->index++) {
        if (slice_is_over(slice))
            return false;
        if (!stream_table_is_live(dead->stream_table, dead->index) ||
            !stream_table_snapshot(dead->stream_table, dead->index, &info.stream, &watch->text))
            continue;
        stream_info_mark_worker_died(&info, dead->died_ms);
        watchers_report_change(&watch->watchers, watch->admin, "ended", &info, dead->died_ms);
        dead->unreported -= dead->unreported > 0;
    }
    return true;
}

static void release_oldest_dead_worker(struct watch *watch)
{
    struct dead_worker *dead = container_of(list_take(&watch->dead), struct dead_worker, node);
    watchers_add_missed(&watch->watchers, dead->unreported);
    stream_table_destroy(dead->stream_table);
    free(dead);
    watch->dead_count--;
}

/* Reports the streams of dead workers. Returns true if there is nothing more to do for now. */
static bool read_dead_workers(struct watch *watch, struct slice slice)
{
    while (!list_is_empty(&watch->dead)) {
        struct dead_worker *dead = container_of(watch->dead.next, struct dead_worker, node);
        if (watchers_are_all_behind(&watch->watchers) &&
            clock_monotonic_ms() < dead->died_ms + DEAD_WORKER_TIMEOUT_MS)
            return true;
        if (!read_rings(watch, &dead->worker, &dead->read_positions, slice) ||
            !report_live_streams(watch, dead, slice))
            return false;
        release_oldest_dead_worker(watch);
    }
    return true;
}

static bool check_stuck_change(void *context, const struct iterator_item *item)
{
    struct watch *watch = context;
    struct stream_info info;
    if (!audit_inspect_stream(watch->admin->audit, item, &info, &watch->text) ||
        cause_is_leak(info.verdict.cause))
        return true;
    struct finding finding = findings_copy(&item->worker->findings, info.stream.handle);
    bool is_stuck = verdict_is_stuck(info.verdict);
    /* A stream that has begun to end has not recovered. */
    if (is_stuck == finding.is_reported_stuck ||
        (!is_stuck && info.stream.status.reason != REASON_NONE))
        return true;
    finding.is_reported_stuck = is_stuck;
    if (findings_put(&item->worker->findings, item->index, &finding) && watch->has_baseline)
        watchers_report_change(&watch->watchers, watch->admin, is_stuck ? "stuck" : "recovered",
                               &info, item->condition.now_ms);
    return true;
}

static bool check_stuck_streams(struct watch *watch, struct slice slice)
{
    if (clock_monotonic_ms() < watch->stuck_check_due_ms)
        return true;
    if (iterator_run(&watch->iterator, watch->admin, slice, check_stuck_change, watch) !=
        ITERATOR_DONE)
        return false;
    watch->iterator = (struct stream_iterator){.scope = SCOPE_STUCK_OR_LEAKED};
    watch->stuck_check_due_ms = clock_monotonic_ms() + STUCK_CHECK_INTERVAL_MS;
    watch->has_baseline = true;
    return true;
}

static void set_timer(struct watch *watch, uint64_t ms)
{
    if (!loop_set_timer(watch->timer, ms))
        logging_error("watch: cannot set a timer: out of memory");
}

static void release_state(struct watch *watch)
{
    while (!list_is_empty(&watch->dead))
        release_oldest_dead_worker(watch);
    buffer_free(&watch->text);
}

static void on_poll(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct watch *watch = context;
    if (list_is_empty(&watch->watchers)) {
        release_state(watch);
        return;
    }
    watchers_add_missed(&watch->watchers, 0);
    bool is_caught_up = read_running_workers(watch, slice_begin());
    is_caught_up &= read_dead_workers(watch, slice_begin());
    /* The check for stuck streams is not urgent: if it is incomplete, it continues at the next
     * poll. */
    check_stuck_streams(watch, slice_begin());
    set_timer(watch, is_caught_up ? POLL_MS : 0);
}

static void begin_polling(struct watch *watch)
{
    const struct worker_totals *totals = watch->admin->totals;
    release_state(watch);
    for (const struct worker_entry *worker = totals->workers;
         worker < totals->workers + totals->worker_count; worker++)
        for (enum stream_table_ring ring = RING_OPENED; worker->stream_table && ring <= RING_ENDED;
             ring++)
            read_positions_of(watch, worker)->next[ring] =
                stream_table_ring_count(worker->stream_table, ring);
    watch->iterator = (struct stream_iterator){.scope = SCOPE_STUCK_OR_LEAKED};
    watch->stuck_check_due_ms = 0;
    watch->has_baseline = false;
    check_stuck_streams(watch, slice_begin());
    set_timer(watch, POLL_MS);
}

struct watcher *watcher_new(struct watch *watch, struct admin_request *request,
                            struct output_buffer *output, struct event *wake)
{
    struct watcher *watcher = malloc(sizeof *watcher);
    if (!watcher) {
        error_set(request->error, ERROR_UNAVAILABLE, "the broker is out of memory");
        return NULL;
    }
    *watcher = (struct watcher){.output = output, .wake = wake};
    list_init(&watcher->node);
    if (!filter_read(&watcher->filter, request)) {
        watcher_free(watcher);
        return NULL;
    }
    /* Catch up first, so that the new watcher does not receive changes from before it was added. */
    if (list_is_empty(&watch->watchers))
        begin_polling(watch);
    else
        read_running_workers(watch, slice_begin());
    list_append(&watch->watchers, &watcher->node);
    return watcher;
}

void watcher_free(struct watcher *watcher)
{
    if (!watcher)
        return;
    list_remove(&watcher->node);
    filter_free(&watcher->filter);
    free(watcher);
}

void watch_report_leak(struct watch *watch, const struct stream_info *info)
{
    watchers_report_change(&watch->watchers, watch->admin, "leaked", info, clock_monotonic_ms());
}

void watch_worker_ended(struct watch *watch, const struct worker_entry *worker,
                        struct stream_table *stream_table, uint64_t streams, uint64_t died_ms)
{
    if (streams > 0 || !(watch->admin->is_draining || worker->is_old))
        watchers_report_worker_died(&watch->watchers, worker->pid, streams);
    struct dead_worker *dead = list_is_empty(&watch->watchers) ? NULL : calloc(1, sizeof *dead);
    if (!dead) {
        watchers_add_missed(&watch->watchers, streams);
        stream_table_destroy(stream_table);
        return;
    }
    worker_entry_start(&dead->worker, worker->pid, worker->serial, stream_table);
    dead->stream_table = stream_table;
    dead->read_positions = *read_positions_of(watch, worker);
    dead->died_ms = died_ms;
    dead->unreported = streams;
    list_append(&watch->dead, &dead->node);
    if (++watch->dead_count > MAX_DEAD_WORKERS)
        release_oldest_dead_worker(watch);
}

void watch_finish(struct watch *watch)
{
    if (list_is_empty(&watch->watchers))
        return;
    struct slice slice = {clock_monotonic_us() + FINISH_US};
    read_running_workers(watch, slice);
    read_dead_workers(watch, slice);
    release_state(watch);
}

void watch_save(struct watch *watch, struct buffer *out)
{
    watch_finish(watch);
    handover_put_struct(out, watch->read_positions, sizeof watch->read_positions);
}

void watch_restore(struct watch *watch, struct binary_reader *in)
{
    handover_get_struct(in, watch->read_positions, sizeof watch->read_positions);
    watch->iterator = (struct stream_iterator){.scope = SCOPE_STUCK_OR_LEAKED};
}

void watcher_save(const struct watcher *watcher, struct buffer *out)
{
    binary_put_u64(out, watcher->missed);
    filter_save(&watcher->filter, out);
}

struct watcher *watcher_restore(struct watch *watch, struct text saved,
                                struct output_buffer *output, struct event *wake)
{
    struct binary_reader in = {.rest = saved};
    struct watcher *watcher = malloc(sizeof *watcher);
    if (!watcher)
        return NULL;
    *watcher = (struct watcher){.output = output, .wake = wake, .missed = binary_get_u64(&in)};
    list_append(&watch->watchers, &watcher->node);
    if (!filter_restore(&watcher->filter, &in)) {
        watcher_free(watcher);
        return NULL;
    }
    set_timer(watch, 0);
    return watcher;
}

struct watch *watch_new(struct admin *admin)
{
    struct watch *watch = calloc(1, sizeof *watch);
    if (!watch)
        return NULL;
    watch->admin = admin;
    list_init(&watch->watchers);
    list_init(&watch->dead);
    watch->timer = evtimer_new(admin->base, on_poll, watch);
    if (!watch->timer) {
        free(watch);
        return NULL;
    }
    return watch;
}

void watch_free(struct watch *watch)
{
    if (!watch)
        return;
    release_state(watch);
    event_free(watch->timer);
    free(watch);
}
