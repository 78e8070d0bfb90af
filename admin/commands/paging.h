/* Writes one page of a stream listing: the `streams` array, and the `next` cursor with which the
 * client asks for the following page. */
#pragma once

#include "admin/streams/filter.h"
#include "admin/streams/search.h"
#include "admin/streams/sliced_jobs.h"

#define PAGE_DEFAULT_LIMIT 100
#define PAGE_CURSOR_BYTES 128

struct page {
    const struct admin *admin;
    struct buffer *out;
    struct filter filter;
    struct search search;
    size_t limit, count;
    char next[PAGE_CURSOR_BYTES]; /* the caller sets it to the cursor of each stream listed */
    bool has_more;
    struct buffer text; /* scratch space for the caller's snapshots */
};

/* Reads the filter, `search`, `limit` and `after` from the request, and starts the job's answer.
 * Call page_free even after a failure. */
bool page_begin(struct page *page, struct sliced_job *job, struct admin_request *request,
                struct text *after);
void page_free(struct page *page);

/* True if the stream passes the filter and the search. */
bool page_wants(const struct page *page, const struct stream_info *info);

/* Adds a stream that the page wants. If the page is already full, sets `has_more` and
 * returns false. */
bool page_add(struct page *page, const struct stream_info *info, uint64_t now_ms);
void page_end(struct page *page);
