/* One page of a listing of streams: `streams`, and the `next` that leads on. */
#pragma once

#include "admin/streams/filter.h"

#define PAGE_FIELDS (FIELD_BIT(LIMIT) | FIELD_BIT(AFTER))
#define PAGE_DEFAULT_LIMIT 100
#define PAGE_CURSOR_BYTES 64

struct page {
    struct buffer *out;
    struct filter filter;
    size_t limit, count;
    char next[PAGE_CURSOR_BYTES]; /* the caller sets it to the cursor of each stream listed */
    bool has_more;
    struct buffer text; /* for the caller's snapshots */
};

/* Reads the filters, `limit` and `after`. Free the page even after a failure. */
bool page_begin(struct page *page, struct buffer *out, struct admin_request *request,
                struct text *after);
void page_free(struct page *page);

/* For an `after` that is no cursor. Returns false. */
bool page_refuse_cursor(struct error *error);

/* Lists a stream that has passed the filter. False, with `has_more` set, if the page was full. */
bool page_add(struct page *page, const struct stream_info *info, uint64_t now_ms);
void page_end(struct page *page);
