/* Lists live streams in the order of worker serial and slot. The cursor is the id of the last
 * stream listed, so a stream that lives through the whole listing appears on exactly one page. */
#include "admin/commands/list_streams.h"

#include "admin/audit/audit.h"
#include "admin/commands/paging.h"
#include "admin/context.h"
#include "shm/streams/stream_id.h"

struct stream_listing {
    struct job job;
    struct page page;
    struct stream_iterator iterator;
    bool (*is_wanted)(struct verdict verdict);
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

static bool visit(void *context, const struct iterator_item *item)
{
    struct stream_listing *listing = context;
    struct page *page = &listing->page;
    struct stream_info info;
    if (audit_inspect_stream(listing->job.admin->audit, item, &info, &page->text) &&
        listing->is_wanted(info.verdict) && filter_matches(&page->filter, &info)) {
        if (!page_add(page, &info, item->condition.now_ms))
            return false;
        stream_id_format(info.serial, info.stream.handle, page->next);
    }
    /* A search by id starts at that stream's slot, so there is no need to look further. */
    return !page->filter.by_id;
}

static bool step(struct job *job, struct slice slice)
{
    struct stream_listing *listing = container_of(job, struct stream_listing, job);
    if (iterator_run(&listing->iterator, job->admin, slice, visit, listing) == ITERATOR_PAUSED)
        return false;
    page_end(&listing->page);
    return true;
}

static void release(struct job *job)
{
    page_free(&container_of(job, struct stream_listing, job)->page);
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
            return page_refuse_cursor(error);
        iterator->index = last.index + 1;
    }
    const struct filter *filter = &listing->page.filter;
    if (filter->by_id &&
        (filter->serial > iterator->serial ||
         (filter->serial == iterator->serial && filter->handle.index > iterator->index)))
        *iterator = (struct stream_iterator){iterator->scope, filter->serial, filter->handle.index};
    return true;
}

static struct job *create_listing(struct admin *admin, struct admin_request *request,
                                  enum iterator_scope scope, bool (*is_wanted)(struct verdict))
{
    struct stream_listing *listing = job_new(admin, sizeof *listing, request->error);
    if (!listing)
        return NULL;
    listing->job.step = step;
    listing->job.release = release;
    listing->iterator.scope = scope;
    listing->is_wanted = is_wanted;
    struct text after;
    if (page_begin(&listing->page, &listing->job.answer, request, &after) &&
        position_iterator(listing, after, request->error))
        return &listing->job;
    job_free(&listing->job);
    return NULL;
}

struct job *list_streams(struct admin *admin, struct admin_request *request)
{
    return create_listing(admin, request, SCOPE_ALL, is_anything);
}

struct job *list_stuck(struct admin *admin, struct admin_request *request)
{
    return create_listing(admin, request, SCOPE_STUCK_OR_LEAKED, verdict_is_stuck);
}

struct job *list_leaked(struct admin *admin, struct admin_request *request)
{
    return create_listing(admin, request, SCOPE_FLAGGED, is_leaked);
}
