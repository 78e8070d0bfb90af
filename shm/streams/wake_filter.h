/* The topics for which a worker wants to be woken, in its stream table. It is a counting Bloom
 * filter with one hash function: a false match only costs a needless wake-up.
 *
 * The worker changes the filter, and then looks at the log's committed position before it sleeps.
 * The master advances that position, and then reads the filter. All of these accesses are
 * sequentially consistent, so at least one of the two sees the other's change. */
#pragma once

#include "base/util/text.h"

#include <stdatomic.h>

/* With 10,000 different topics in one worker, about 7% of other topics match. */
#define WAKE_FILTER_CELLS (1u << 17)

/* All zeros matches nothing. Each array has an element for topics, and then one for wildcards. */
struct wake_filter {
    _Atomic uint8_t wants_everything;
    _Atomic uint32_t totals[2];
    _Atomic uint8_t counts[2][WAKE_FILTER_CELLS]; /* one that has reached 255 stays there */
};

/* Where a topic or a wildcard is counted. */
struct wake_cell {
    uint32_t is_wildcard : 1;
    uint32_t index : 31;
};

/* A stem is a topic, or a wildcard without its star. */
struct wake_cell wake_cell_of(struct text stem, bool is_wildcard);

/* For the worker. */
void wake_filter_add(struct wake_filter *filter, struct wake_cell cell);
void wake_filter_remove(struct wake_filter *filter, struct wake_cell cell);
void wake_filter_want_everything(struct wake_filter *filter, bool wants_everything);

/* For the master. True if the worker may want any of the cells. */
bool wake_filter_matches(const struct wake_filter *filter, const struct wake_cell *cells,
                         size_t count);
