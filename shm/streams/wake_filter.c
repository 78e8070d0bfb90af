/* The hash needs no secret, because a chosen collision only wakes a worker. */
#include "shm/streams/wake_filter.h"

#include "base/util/crc32c.h"

struct wake_cell wake_cell_of(struct text stem, bool is_wildcard)
{
    return (struct wake_cell){is_wildcard, crc32c(stem.bytes, stem.length) % WAKE_FILTER_CELLS};
}

void wake_filter_add(struct wake_filter *filter, struct wake_cell cell)
{
    _Atomic uint8_t *count = &filter->counts[cell.is_wildcard][cell.index];
    filter->totals[cell.is_wildcard]++;
    if (*count < UINT8_MAX)
        ++*count;
}

void wake_filter_remove(struct wake_filter *filter, struct wake_cell cell)
{
    _Atomic uint8_t *count = &filter->counts[cell.is_wildcard][cell.index];
    filter->totals[cell.is_wildcard]--;
    if (*count < UINT8_MAX)
        --*count;
}

void wake_filter_want_everything(struct wake_filter *filter, bool wants_everything)
{
    if (filter->wants_everything != wants_everything)
        filter->wants_everything = wants_everything;
}

bool wake_filter_matches(const struct wake_filter *filter, const struct wake_cell *cells,
                         size_t count)
{
    /* Reading a page of the counts allocates it, so look at the total first. */
    for (const struct wake_cell *cell = cells; cell < cells + count; cell++)
        if (filter->totals[cell->is_wildcard] > 0 &&
            filter->counts[cell->is_wildcard][cell->index] > 0)
            return true;
    return filter->wants_everything;
}
