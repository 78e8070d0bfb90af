/* Merges each worker's ring of ended streams with the graveyard, newest first. Only the cursor is
 * kept between slices, so a worker's death in the middle changes nothing. */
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

struct ended {
    struct job job;
    struct page page;
    struct end_key cursor; /* what is older comes next */
    struct source sources[CONFIG_MAX_WORKERS];
};

/* Slots are reused oldest first, so nothing lies beyond a stream whose slot has been. */
static struct source source_at(const struct worker_slot *worker_slot, uint64_t position)
{
    struct source source = {0};
    struct view view;
    source.has_stream =
        stream_table_ring_read(worker_slot->stream_table, RING_ENDED, position, &source.handle) &&
        view_by_handle(&view, worker_slot->stream_table, NULL, source.handle, NULL);
    if (source.has_stream)
        source.key = (struct end_key){view_changed_ms(&view), worker_slot->serial, position};
    return source;
}

static struct source source_before(const struct worker_slot *worker_slot, uint64_t position)
{
    return position > 0 ? source_at(worker_slot, position - 1) : (struct source){0};
}

static struct source seek(const struct worker_slot *worker_slot, struct end_key cursor)
{
    uint64_t high = stream_table_ring_count(worker_slot->stream_table, RING_ENDED);
    uint64_t low = high - min_u64(high, STREAM_TABLE_RING_ENTRIES);
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        struct source source = source_at(worker_slot, middle);
        if (!source.has_stream || end_key_is_older(source.key, cursor))
            low = middle + 1;
        else
            high = middle;
    }
    return source_before(worker_slot, low);
}

/* False if the page is full. */
static bool offer(struct ended *ended, const struct view *view, uint64_t now_ms)
{
    struct page *page = &ended->page;
    if (!filter_matches(&page->filter, view))
        return true;
    if (!page_add(page, view, now_ms))
        return false;
    (void)snprintf(page->next, sizeof page->next, "%" PRIu64 "-%" PRIu64 "-%" PRIu64,
                   ended->cursor.ended_ms, ended->cursor.serial, ended->cursor.position);
    return true;
}

/* False if there is none, or the page is full. */
static bool offer_newest(struct ended *ended, uint64_t now_ms)
{
    const struct books *books = &ended->job.admin->books;
    struct source *newest = NULL;
    for (struct source *source = ended->sources; source < ended->sources + books->worker_slot_count;
         source++)
        if (source->has_stream && (!newest || end_key_is_older(newest->key, source->key)))
            newest = source;

    const struct grave *grave = graveyard_before(ended->job.admin->graveyard, ended->cursor);
    if (grave && (!newest || end_key_is_older(newest->key, grave->key))) {
        ended->cursor = grave->key;
        return offer(ended, &grave->view, now_ms);
    }
    if (!newest)
        return false;

    const struct worker_slot *worker_slot = &books->worker_slots[newest - ended->sources];
    struct view view = {.pid = worker_slot->pid, .serial = worker_slot->serial};
    bool is_there = view_by_handle(&view, worker_slot->stream_table, &worker_slot->findings,
                                   newest->handle, &ended->page.text);
    /* The cursor only ever moves back, whatever times a slab holds. */
    bool is_in_order = end_key_is_older(newest->key, ended->cursor);
    if (is_in_order)
        ended->cursor = newest->key;
    *newest = is_in_order ? source_before(worker_slot, newest->key.position) : (struct source){0};
    return !is_there || !is_in_order || offer(ended, &view, now_ms);
}

static bool step(struct job *job, struct slice slice)
{
    struct ended *ended = container_of(job, struct ended, job);
    const struct books *books = &job->admin->books;
    for (size_t i = 0; i < books->worker_slot_count; i++)
        ended->sources[i] = books->worker_slots[i].stream_table
                                ? seek(&books->worker_slots[i], ended->cursor)
                                : (struct source){0};
    uint64_t now_ms = clock_monotonic_ms();
    while (offer_newest(ended, now_ms))
        if (slice_is_over(slice))
            return false;
    page_end(&ended->page);
    return true;
}

static void release(struct job *job)
{
    page_free(&container_of(job, struct ended, job)->page);
}

static bool read_cursor(struct text after, struct end_key *out, struct error *error)
{
    *out = (struct end_key){UINT64_MAX, UINT64_MAX, UINT64_MAX};
    struct text time, serial;
    return after.length == 0 ||
           (text_split(&after, '-', &time) && text_split(&after, '-', &serial) &&
            text_to_u64(time, &out->ended_ms) && text_to_u64(serial, &out->serial) &&
            text_to_u64(after, &out->position)) ||
           page_refuse_cursor(error);
}

struct job *ended_list(struct admin *admin, struct call *call)
{
    struct ended *ended = job_new(admin, sizeof *ended, call->error);
    if (!ended)
        return NULL;
    ended->job.step = step;
    ended->job.release = release;
    struct text after;
    if (page_begin(&ended->page, &ended->job.answer, call, &after) &&
        read_cursor(after, &ended->cursor, call->error))
        return &ended->job;
    job_free(&ended->job);
    return NULL;
}
