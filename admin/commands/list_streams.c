/* Lists live streams in the order of worker serial and slot. The cursor is the id of the last
 * stream listed, so a stream that lives through the whole listing appears on exactly one page.
 *
 * With `sort`, the job first reads all streams to choose those of the page, and then reads the
 * chosen ones again to write them. */
#include "admin/commands/list_streams.h"

#include "admin/audit/audit.h"
#include "admin/commands/paging.h"
#include "admin/commands/stream_order.h"
#include "admin/context.h"
#include "shm/streams/stream_id.h"

struct stream_listing {
    struct sliced_job job;
    struct page page;
    struct stream_iterator iterator;
    bool (*is_wanted)(struct verdict verdict);

    /* These are used only with `sort`. */
    struct stream_order order;
    size_t total, written;
    bool has_chosen;
};

static bool is_anything(struct verdict verdict)
{
    (void)verdict;
    return true;
}

static bool is_leaked(struct verdict verdict)
{
    return cause_is_leak(verdict.cause);
}

/* Reads the stream, and returns true if it belongs in the listing. */
static bool inspect(struct stream_listing *listing, const struct iterator_item *item,
                    struct stream_info *info)
{
    return audit_inspect_stream(listing->job.admin->audit, item, info, &listing->page.text) &&
           listing->is_wanted(info->verdict) && page_wants(&listing->page, info);
}

static bool visit(void *context, const struct iterator_item *item)
{
    struct stream_listing *listing = context;
    struct page *page = &listing->page;
    struct stream_info info;
    if (inspect(listing, item, &info)) {
        if (!page_add(page, &info, item->condition.now_ms))
            return false;
        stream_id_format(info.serial, info.stream.handle, page->next);
    }
    /* A search by id starts at that stream's slot, so there is no need to look further. */
    return !page->filter.by_id;
}

static bool step(struct sliced_job *job, struct slice slice)
{
    struct stream_listing *listing = container_of(job, struct stream_listing, job);
    if (iterator_run(&listing->iterator, job->admin, slice, visit, listing) == ITERATOR_PAUSED)
        return false;
    page_end(&listing->page);
    return true;
}

static bool offer(void *context, const struct iterator_item *item)
{
    struct stream_listing *listing = context;
    struct stream_info info;
    if (inspect(listing, item, &info)) {
        listing->total++;
        stream_order_offer(&listing->order, &info);
    }
    return true;
}

/* Skips a stream that has ended since it was chosen. Returns false if the page is full. */
static bool write_chosen(struct stream_listing *listing, const struct sort_key *key)
{
    struct admin *admin = listing->job.admin;
    struct worker_entry *worker = worker_totals_next_worker(admin->totals, key->serial);
    if (!worker || worker->serial != key->serial)
        return true;
    struct iterator_item item = {
        worker, worker_entry_condition(worker, admin->config->liveness.stuck_after_ms),
        key->handle.index};
    struct stream_info info;
    return !inspect(listing, &item, &info) ||
           info.stream.handle.generation != key->handle.generation ||
           page_add(&listing->page, &info, item.condition.now_ms);
}

static bool step_sorted(struct sliced_job *job, struct slice slice)
{
    struct stream_listing *listing = container_of(job, struct stream_listing, job);
    struct stream_order *order = &listing->order;
    if (!listing->has_chosen) {
        if (iterator_run(&listing->iterator, job->admin, slice, offer, listing) == ITERATOR_PAUSED)
            return false;
        stream_order_finish(order, &listing->page);
        listing->has_chosen = true;
    }
    while (listing->written < order->count &&
           write_chosen(listing, &order->keys[listing->written])) {
        listing->written++;
        if (slice_is_over(slice))
            return false;
    }
    if (listing->page.has_more)
        stream_order_set_cursor(order, &order->keys[listing->written - 1], &listing->page);
    page_end(&listing->page);
    buffer_printf(&job->answer, ",\"total\":%zu", listing->total);
    return true;
}

static void release(struct sliced_job *job)
{
    struct stream_listing *listing = container_of(job, struct stream_listing, job);
    page_free(&listing->page);
    stream_order_free(&listing->order);
}

/* Starts the iterator just after the cursor, or at the slot of the requested id if that comes
 * later. */
static bool position_iterator(struct stream_listing *listing, struct text after,
                              struct error *error)
{
    struct stream_iterator *iterator = &listing->iterator;
    if (after.length > 0) {
        struct stream_handle last;
        if (!stream_id_parse(after, &iterator->serial, &last) ||
            last.index >= STREAM_TABLE_MAX_SLOTS)
            return admin_request_refuse_cursor(error);
        iterator->index = last.index + 1;
    }
    const struct filter *filter = &listing->page.filter;
    if (filter->by_id &&
        (filter->serial > iterator->serial ||
         (filter->serial == iterator->serial && filter->handle.index > iterator->index)))
        *iterator = (struct stream_iterator){iterator->scope, filter->serial, filter->handle.index};
    return true;
}

static struct sliced_job *create_listing(struct admin *admin, struct admin_request *request,
                                         enum iterator_scope scope,
                                         bool (*is_wanted)(struct verdict))
{
    struct stream_listing *listing = job_new(admin, sizeof *listing, request->error);
    if (!listing)
        return NULL;
    listing->job.release = release;
    listing->iterator.scope = scope;
    listing->is_wanted = is_wanted;
    struct text after;
    if (page_begin(&listing->page, &listing->job, request, &after) &&
        stream_order_read(&listing->order, request, after, &listing->page.limit) &&
        (listing->order.column || position_iterator(listing, after, request->error))) {
        listing->job.step = listing->order.column ? step_sorted : step;
        return &listing->job;
    }
    job_free(&listing->job);
    return NULL;
}

struct sliced_job *list_streams(struct admin *admin, struct admin_request *request)
{
    return create_listing(admin, request, SCOPE_ALL, is_anything);
}

struct sliced_job *list_stuck(struct admin *admin, struct admin_request *request)
{
    return create_listing(admin, request, SCOPE_STUCK_OR_LEAKED, verdict_is_stuck);
}

struct sliced_job *list_leaked(struct admin *admin, struct admin_request *request)
{
    return create_listing(admin, request, SCOPE_FLAGGED, is_leaked);
}
