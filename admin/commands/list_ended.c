/* Lists ended streams by merging each running worker's ring of ended streams with the saved streams
 * of dead workers, newest first.
 *
 * The cursor is the end_key of the last stream visited. Each slice finds its place in every ring
 * again from the cursor alone, so a worker may die in the middle of a listing without affecting
 * it. */
#include "admin/commands/list_ended.h"

#include "admin/commands/paging.h"
#include "admin/context.h"
#include "admin/streams/dead_worker_streams.h"

#include <inttypes.h>
#include <stdio.h>

/* The newest stream of one worker that has yet to be listed. */
struct source {
    bool has_stream;
    struct end_key key;
    struct stream_handle handle;
};

struct ended_listing {
    struct sliced_job job;
    struct page page;
    struct end_key cursor; /* the listing continues with the streams older than this */
    struct source sources[MAX_WORKER_SLOTS];
};

/* Reads one entry of a worker's ring. It has no stream if the slot has been reused. Slots are
 * reused oldest first, so all older entries are then gone too. */
static struct source source_at(const struct worker_entry *worker, uint64_t position)
{
    struct source source = {0};
    struct stream_info info;
    source.has_stream =
        stream_table_ring_read(worker->stream_table, RING_ENDED, position, &source.handle) &&
        stream_info_read(&info, worker->stream_table, NULL, source.handle, NULL);
    if (source.has_stream)
        source.key = (struct end_key){stream_info_changed_ms(&info), worker->serial, position};
    return source;
}

static struct source source_before(const struct worker_entry *worker, uint64_t position)
{
    return position > 0 ? source_at(worker, position - 1) : (struct source){0};
}

/* Finds, by binary search, the worker's newest ended stream that is older than `cursor`. */
static struct source seek(const struct worker_entry *worker, struct end_key cursor)
{
    uint64_t high = stream_table_ring_count(worker->stream_table, RING_ENDED);
    uint64_t low = high - min_u64(high, STREAM_TABLE_RING_ENTRIES);
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        struct source source = source_at(worker, middle);
        if (!source.has_stream || end_key_is_older(source.key, cursor))
            low = middle + 1;
        else
            high = middle;
    }
    return source_before(worker, low);
}

/* Adds the stream to the page if it matches the filter. Returns false if the page is full. */
static bool add_if_matching(struct ended_listing *listing, const struct stream_info *info,
                            uint64_t now_ms)
{
    struct page *page = &listing->page;
    if (!page_wants(page, info))
        return true;
    if (!page_add(page, info, now_ms))
        return false;
    (void)snprintf(page->next, sizeof page->next, "%" PRIu64 "-%" PRIu64 "-%" PRIu64,
                   listing->cursor.ended_ms, listing->cursor.serial, listing->cursor.position);
    return true;
}

/* Takes the newest remaining stream from any source. Returns false if none is left or the page is
 * full. */
static bool add_newest(struct ended_listing *listing, uint64_t now_ms)
{
    const struct worker_totals *totals = listing->job.admin->totals;
    struct source *newest = NULL;
    for (struct source *source = listing->sources; source < listing->sources + totals->worker_count;
         source++)
        if (source->has_stream && (!newest || end_key_is_older(newest->key, source->key)))
            newest = source;

    const struct saved_stream *saved =
        dead_worker_streams_before(listing->job.admin->dead_worker_streams, listing->cursor);
    if (saved && (!newest || end_key_is_older(newest->key, saved->key))) {
        listing->cursor = saved->key;
        return add_if_matching(listing, &saved->info, now_ms);
    }
    if (!newest)
        return false;

    const struct worker_entry *worker = &totals->workers[newest - listing->sources];
    struct stream_info info = {.pid = worker->pid, .serial = worker->serial};
    bool is_readable = stream_info_read(&info, worker->stream_table, &worker->findings,
                                        newest->handle, &listing->page.text);
    /* The times in a stream table are not trusted. The cursor must only move backwards, so a worker
     * whose entry is out of order is skipped for the rest of this slice. */
    bool is_in_order = end_key_is_older(newest->key, listing->cursor);
    if (is_in_order)
        listing->cursor = newest->key;
    *newest = is_in_order ? source_before(worker, newest->key.position) : (struct source){0};
    return !is_readable || !is_in_order || add_if_matching(listing, &info, now_ms);
}

static bool step(struct sliced_job *job, struct slice slice)
{
    struct ended_listing *listing = container_of(job, struct ended_listing, job);
    const struct worker_totals *totals = job->admin->totals;
    for (size_t i = 0; i < totals->worker_count; i++)
        listing->sources[i] = totals->workers[i].stream_table
                                  ? seek(&totals->workers[i], listing->cursor)
                                  : (struct source){0};
    uint64_t now_ms = clock_monotonic_ms();
    while (add_newest(listing, now_ms))
        if (slice_is_over(slice))
            return false;
    page_end(&listing->page);
    return true;
}

static void release(struct sliced_job *job)
{
    page_free(&container_of(job, struct ended_listing, job)->page);
}

static bool read_cursor(struct text after, struct end_key *out, struct error *error)
{
    *out = (struct end_key){UINT64_MAX, UINT64_MAX, UINT64_MAX};
    struct text time, serial;
    return after.length == 0 ||
           (text_split(&after, '-', &time) && text_split(&after, '-', &serial) &&
            text_to_u64(time, &out->ended_ms) && text_to_u64(serial, &out->serial) &&
            text_to_u64(after, &out->position)) ||
           admin_request_refuse_cursor(error);
}

struct sliced_job *list_ended(struct admin *admin, struct admin_request *request)
{
    struct ended_listing *listing = job_new(admin, sizeof *listing, request->error);
    if (!listing)
        return NULL;
    listing->job.step = step;
    listing->job.release = release;
    struct text after;
    if (page_begin(&listing->page, &listing->job, request, &after) &&
        read_cursor(after, &listing->cursor, request->error))
        return &listing->job;
    job_free(&listing->job);
    return NULL;
}
