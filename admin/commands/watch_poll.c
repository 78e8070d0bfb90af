/* Opened and ended streams come from each slab's two rings, stuck and recovered ones from a sweep
 * of the troubled slots, and a dead worker's from its slab, which is kept until they have been
 * told. */
#include "admin/commands/watch_poll.h"

#include "admin/audit/audit.h"
#include "admin/context.h"
#include "base/os/loop.h"

#include <event2/event.h>
#include <stdlib.h>

/* An ended stream can be read until STREAM_TABLE_KEPT_ENDED more have ended. */
#define POLL_MS 10
#define VERDICTS_INTERVAL_MS 200
/* So long may a dead worker's streams wait for a watcher to have room. */
#define PATIENCE_MS 10000
#define MAX_DEAD_WORKERS CONFIG_MAX_WORKERS
#define FINISH_US 100000

/* How far one worker's rings have been read. */
struct bookmark {
    uint64_t serial;
    uint64_t positions[2]; /* by enum stream_table_ring */
};

struct dead_worker {
    struct list node;
    struct worker_slot worker_slot; /* without findings */
    struct stream_table *stream_table;
    struct bookmark bookmark;
    uint64_t died_ms;
    uint32_t index;  /* the next slot */
    uint64_t untold; /* of its live streams */
};

struct watch {
    struct admin *admin;
    struct list watchers;
    struct event *timer; /* pending while anyone watches */
    struct bookmark bookmarks[CONFIG_MAX_WORKERS];
    size_t turn; /* the seat to read first */
    struct list dead;
    size_t dead_count;
    struct sweep sweep;
    uint64_t sweep_due_ms;
    bool has_baseline; /* the first sweep tells nothing: what it finds is no change */
    struct buffer text;
};

static void tell_entry(struct watch *watch, const struct worker_slot *worker_slot,
                       enum stream_table_ring ring, uint64_t position)
{
    struct view view = {.pid = worker_slot->pid, .serial = worker_slot->serial};
    struct stream_handle handle;
    if (!stream_table_ring_read(worker_slot->stream_table, ring, position, &handle) ||
        !view_by_handle(&view, worker_slot->stream_table, &worker_slot->findings, handle,
                        &watch->text))
        watchers_miss(&watch->watchers, 1);
    else if (ring == RING_OPENED)
        watchers_tell(&watch->watchers, "opened", &view, view.stream.opened_ms);
    else
        watchers_tell(&watch->watchers, "ended", &view, view_changed_ms(&view));
}

/* True if it got to `head`. */
static bool read_ring(struct watch *watch, const struct worker_slot *worker_slot,
                      enum stream_table_ring ring, uint64_t head, uint64_t *position,
                      struct slice slice)
{
    if (*position < head && head - *position > STREAM_TABLE_RING_ENTRIES) {
        watchers_miss(&watch->watchers, head - STREAM_TABLE_RING_ENTRIES - *position);
        *position = head - STREAM_TABLE_RING_ENTRIES;
    }
    while (*position < head) {
        tell_entry(watch, worker_slot, ring, (*position)++);
        if (slice_is_over(slice))
            break;
    }
    return *position >= head;
}

/* The heads are read in this order so that no stream's end is told before its opening. */
static bool read_rings(struct watch *watch, const struct worker_slot *worker_slot,
                       struct bookmark *bookmark, struct slice slice)
{
    uint64_t ended = stream_table_ring_count(worker_slot->stream_table, RING_ENDED);
    uint64_t opened = stream_table_ring_count(worker_slot->stream_table, RING_OPENED);
    return read_ring(watch, worker_slot, RING_OPENED, opened, &bookmark->positions[RING_OPENED],
                     slice) &&
           read_ring(watch, worker_slot, RING_ENDED, ended, &bookmark->positions[RING_ENDED],
                     slice);
}

static struct bookmark *bookmark_of(struct watch *watch, const struct worker_slot *worker_slot)
{
    struct bookmark *bookmark = &watch->bookmarks[worker_slot - watch->admin->books.worker_slots];
    if (bookmark->serial != worker_slot->serial)
        *bookmark = (struct bookmark){.serial = worker_slot->serial};
    return bookmark;
}

static bool read_living(struct watch *watch, struct slice slice)
{
    const struct books *books = &watch->admin->books;
    for (size_t i = 0; i < books->worker_slot_count; i++) {
        const struct worker_slot *worker_slot =
            &books->worker_slots[watch->turn++ % books->worker_slot_count];
        if (worker_slot->stream_table &&
            !read_rings(watch, worker_slot, bookmark_of(watch, worker_slot), slice))
            return false;
    }
    return true;
}

static bool tell_orphans(struct watch *watch, struct dead_worker *dead, struct slice slice)
{
    struct view view = {.pid = dead->worker_slot.pid, .serial = dead->worker_slot.serial};
    for (uint32_t end = stream_table_high_water(dead->stream_table); dead->index < end;
         dead->index++) {
        if (slice_is_over(slice))
            return false;
        if (!stream_table_is_live(dead->stream_table, dead->index) ||
            !stream_table_snapshot(dead->stream_table, dead->index, &view.stream, &watch->text))
            continue;
        view_end_as_orphan(&view, dead->died_ms);
        watchers_tell(&watch->watchers, "ended", &view, dead->died_ms);
        dead->untold -= dead->untold > 0;
    }
    return true;
}

static void forget_first_dead(struct watch *watch)
{
    struct dead_worker *dead = container_of(list_take(&watch->dead), struct dead_worker, node);
    watchers_miss(&watch->watchers, dead->untold);
    stream_table_destroy(dead->stream_table);
    free(dead);
    watch->dead_count--;
}

/* True if there is nothing more to do for now. */
static bool read_dead(struct watch *watch, struct slice slice)
{
    while (!list_is_empty(&watch->dead)) {
        struct dead_worker *dead = container_of(watch->dead.next, struct dead_worker, node);
        if (watchers_are_all_behind(&watch->watchers) &&
            clock_monotonic_ms() < dead->died_ms + PATIENCE_MS)
            return true;
        if (!read_rings(watch, &dead->worker_slot, &dead->bookmark, slice) ||
            !tell_orphans(watch, dead, slice))
            return false;
        forget_first_dead(watch);
    }
    return true;
}

static bool visit_troubled(void *context, const struct sweep_stop *stop)
{
    struct watch *watch = context;
    struct view view;
    if (!audit_view(watch->admin->audit, stop, &view, &watch->text) ||
        cause_is_leak(view.verdict.cause))
        return true;
    struct finding finding = findings_copy(&stop->worker_slot->findings, view.stream.handle);
    bool is_stuck = verdict_is_stuck(view.verdict);
    /* A stream that has begun to end has not recovered. */
    if (is_stuck == finding.is_called_stuck ||
        (!is_stuck && view.stream.status.reason != REASON_NONE))
        return true;
    finding.is_called_stuck = is_stuck;
    if (findings_put(&stop->worker_slot->findings, stop->index, &finding) && watch->has_baseline)
        watchers_tell(&watch->watchers, is_stuck ? "stuck" : "recovered", &view,
                      stop->worker.now_ms);
    return true;
}

static bool read_verdicts(struct watch *watch, struct slice slice)
{
    if (clock_monotonic_ms() < watch->sweep_due_ms)
        return true;
    if (sweep_run(&watch->sweep, watch->admin, slice, visit_troubled, watch) != SWEEP_DONE)
        return false;
    watch->sweep = (struct sweep){.scope = SWEEP_TROUBLED};
    watch->sweep_due_ms = clock_monotonic_ms() + VERDICTS_INTERVAL_MS;
    watch->has_baseline = true;
    return true;
}

static void set_timer(struct watch *watch, uint64_t ms)
{
    if (!loop_set_timer(watch->timer, ms))
        logging_error("watch: cannot set a timer: out of memory");
}

static void forget_all(struct watch *watch)
{
    while (!list_is_empty(&watch->dead))
        forget_first_dead(watch);
    buffer_free(&watch->text);
}

static void on_poll(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct watch *watch = context;
    if (list_is_empty(&watch->watchers)) {
        forget_all(watch);
        return;
    }
    watchers_miss(&watch->watchers, 0);
    bool is_rested = read_living(watch, slice_begin());
    is_rested &= read_dead(watch, slice_begin());
    /* Verdicts keep: a long sweep goes on at the pace of the polls. */
    read_verdicts(watch, slice_begin());
    set_timer(watch, is_rested ? POLL_MS : 0);
}

static void begin_polling(struct watch *watch)
{
    const struct books *books = &watch->admin->books;
    forget_all(watch);
    for (const struct worker_slot *worker_slot = books->worker_slots;
         worker_slot < books->worker_slots + books->worker_slot_count; worker_slot++)
        for (enum stream_table_ring ring = RING_OPENED;
             worker_slot->stream_table && ring <= RING_ENDED; ring++)
            bookmark_of(watch, worker_slot)->positions[ring] =
                stream_table_ring_count(worker_slot->stream_table, ring);
    watch->sweep = (struct sweep){.scope = SWEEP_TROUBLED};
    watch->sweep_due_ms = 0;
    watch->has_baseline = false;
    read_verdicts(watch, slice_begin());
    set_timer(watch, POLL_MS);
}

struct watcher *watcher_new(struct watch *watch, struct call *call, struct outlet *outlet,
                            struct event *wake)
{
    struct watcher *watcher = malloc(sizeof *watcher);
    if (!watcher) {
        error_set(call->error, ERROR_UNAVAILABLE, "the broker is out of memory");
        return NULL;
    }
    *watcher = (struct watcher){.outlet = outlet, .wake = wake};
    list_init(&watcher->node);
    if (!filter_read(&watcher->filter, call)) {
        watcher_free(watcher);
        return NULL;
    }
    /* What happened before it came is not for this watcher. */
    if (list_is_empty(&watch->watchers))
        begin_polling(watch);
    else
        read_living(watch, slice_begin());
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

void watch_leak(struct watch *watch, const struct view *view)
{
    watchers_tell(&watch->watchers, "leaked", view, clock_monotonic_ms());
}

void watch_worker_ended(struct watch *watch, const struct worker_slot *worker_slot,
                        struct stream_table *stream_table, uint64_t streams, uint64_t died_ms)
{
    if (streams > 0 || !watch->admin->is_draining)
        watchers_tell_death(&watch->watchers, worker_slot->pid, streams);
    struct dead_worker *dead = list_is_empty(&watch->watchers) ? NULL : calloc(1, sizeof *dead);
    if (!dead) {
        watchers_miss(&watch->watchers, streams);
        stream_table_destroy(stream_table);
        return;
    }
    books_take_worker_slot(&dead->worker_slot, worker_slot->pid, worker_slot->serial, stream_table);
    dead->stream_table = stream_table;
    dead->bookmark = *bookmark_of(watch, worker_slot);
    dead->died_ms = died_ms;
    dead->untold = streams;
    list_append(&watch->dead, &dead->node);
    if (++watch->dead_count > MAX_DEAD_WORKERS)
        forget_first_dead(watch);
}

void watch_finish(struct watch *watch)
{
    if (list_is_empty(&watch->watchers))
        return;
    struct slice slice = {clock_monotonic_us() + FINISH_US};
    read_living(watch, slice);
    read_dead(watch, slice);
    forget_all(watch);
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
    forget_all(watch);
    event_free(watch->timer);
    free(watch);
}
