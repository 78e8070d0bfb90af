/* The order is that of worker and slot, and the cursor is the last stream's id: a stream that lives
 * through the whole listing is on exactly one page. */
#include "admin/commands/list_streams.h"

#include "admin/audit/audit.h"
#include "admin/commands/paging.h"
#include "admin/context.h"
#include "shm/streams/stream_id.h"

struct listing {
    struct job job;
    struct page page;
    struct sweep sweep;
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

static bool visit(void *context, const struct sweep_stop *stop)
{
    struct listing *listing = context;
    struct page *page = &listing->page;
    struct view view;
    if (audit_view(listing->job.admin->audit, stop, &view, &page->text) &&
        listing->is_wanted(view.verdict) && filter_matches(&page->filter, &view)) {
        if (!page_add(page, &view, stop->worker.now_ms))
            return false;
        stream_id_format(view.serial, view.stream.handle, page->next);
    }
    /* A sweep for one id begins at its slot. */
    return !page->filter.by_id;
}

static bool step(struct job *job, struct slice slice)
{
    struct listing *listing = container_of(job, struct listing, job);
    if (sweep_run(&listing->sweep, job->admin, slice, visit, listing) == SWEEP_PAUSED)
        return false;
    page_end(&listing->page);
    return true;
}

static void release(struct job *job)
{
    page_free(&container_of(job, struct listing, job)->page);
}

static bool place_sweep(struct listing *listing, struct text after, struct error *error)
{
    struct sweep *sweep = &listing->sweep;
    if (after.length > 0) {
        struct stream_handle last;
        if (!stream_id_parse(after, &sweep->serial, &last) || last.index >= STREAM_TABLE_MAX_SLOTS)
            return page_refuse_cursor(error);
        sweep->index = last.index + 1;
    }
    const struct filter *filter = &listing->page.filter;
    if (filter->by_id && (filter->serial > sweep->serial ||
                          (filter->serial == sweep->serial && filter->handle.index > sweep->index)))
        *sweep = (struct sweep){sweep->scope, filter->serial, filter->handle.index};
    return true;
}

static struct job *begin(struct admin *admin, struct call *call, enum sweep_scope scope,
                         bool (*is_wanted)(struct verdict))
{
    struct listing *listing = job_new(admin, sizeof *listing, call->error);
    if (!listing)
        return NULL;
    listing->job.step = step;
    listing->job.release = release;
    listing->sweep.scope = scope;
    listing->is_wanted = is_wanted;
    struct text after;
    if (page_begin(&listing->page, &listing->job.answer, call, &after) &&
        place_sweep(listing, after, call->error))
        return &listing->job;
    job_free(&listing->job);
    return NULL;
}

struct job *listing_streams(struct admin *admin, struct call *call)
{
    return begin(admin, call, SWEEP_ALL, is_anything);
}

struct job *listing_stuck(struct admin *admin, struct call *call)
{
    return begin(admin, call, SWEEP_TROUBLED, verdict_is_stuck);
}

struct job *listing_leaked(struct admin *admin, struct call *call)
{
    return begin(admin, call, SWEEP_FLAGGED, is_leaked);
}
