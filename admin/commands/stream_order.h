/* Chooses one page of a sorted stream listing from any number of streams, in memory that depends
 * only on the size of the page.
 *
 * A stream's place in the order is its sort key: the value of the sorted column, and then its id.
 * The cursor is the key of a page's last stream. The next page therefore starts in the right place
 * even if that stream, or any before it, has ended. */
#pragma once

#include "admin/commands/paging.h"

#define STREAM_ORDER_MAX_ROWS 1000
/* Subjects that agree in this many bytes are in the order of their streams' ids. */
#define SORT_VALUE_BYTES 64

struct sort_key {
    uint64_t serial;
    struct stream_handle handle;
    uint8_t value[SORT_VALUE_BYTES]; /* compared with memcmp */
};

/* All zeros is an order without a column, which means that the listing is not sorted. */
struct stream_order {
    const struct sort_column *column;
    bool is_reversed, has_after, has_cutoff;
    struct sort_key after;  /* keys up to this one were on earlier pages */
    struct sort_key cutoff; /* keys from this one on cannot be on this page */
    size_t wanted, count;
    struct sort_key *keys; /* has room for twice `wanted` */
};

/* Reads `sort` and `reverse`. If the listing is sorted, it also reads the cursor, and reduces
 * *limit to STREAM_ORDER_MAX_ROWS. Call stream_order_free even after a failure. */
bool stream_order_read(struct stream_order *order, struct admin_request *request, struct text after,
                       size_t *limit);
void stream_order_free(struct stream_order *order);

void stream_order_offer(struct stream_order *order, const struct stream_info *info);

/* Call this after the last offer. It leaves the page's streams in `keys`, in order. If another page
 * follows, it sets the page's `has_more`. */
void stream_order_finish(struct stream_order *order, struct page *page);
/* Sets the page's `next` to continue after this key. */
void stream_order_set_cursor(const struct stream_order *order, const struct sort_key *key,
                             struct page *page);
