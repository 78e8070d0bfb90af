/* Iterates over live streams. SCOPE_ALL reads every slot. The narrower scopes follow bitmaps
 * instead: the audit's flagged findings, and the worker's streams that have a cause. All streams of
 * a stalled worker count as stuck, so SCOPE_STUCK_OR_LEAKED reads every slot of such a worker. */
#include "admin/streams/iterator.h"

#include "admin/context.h"

/* Reading the clock costs as much as skipping many free slots, so it is not read for each. */
#define FREE_SLOTS_PER_CLOCK_READING 1024

/* The next set bit of each bitmap, remembered so that each bitmap is scanned only once. */
struct candidates {
    uint32_t flagged, with_cause;
};

static uint32_t next_candidate(enum iterator_scope scope, const struct worker_entry *worker,
                               uint32_t from, struct candidates *ahead)
{
    if (scope == SCOPE_ALL)
        return from;
    if (ahead->flagged <= from)
        ahead->flagged = findings_next_flagged(&worker->findings, from);
    if (scope == SCOPE_FLAGGED)
        return ahead->flagged;
    if (ahead->with_cause <= from)
        ahead->with_cause = stream_table_next_with_cause(worker->stream_table, from);
    return (uint32_t)min_u64(ahead->flagged, ahead->with_cause);
}

static enum iterator_result iterate_worker(struct stream_iterator *iterator,
                                           struct iterator_item *item, struct slice slice,
                                           bool (*visit)(void *, const struct iterator_item *),
                                           void *context)
{
    struct worker_entry *worker = item->worker;
    bool is_stalled =
        iterator->scope == SCOPE_STUCK_OR_LEAKED && worker_is_stalled(&item->condition);
    enum iterator_scope scope = is_stalled ? SCOPE_ALL : iterator->scope;
    uint32_t end = stream_table_high_water(worker->stream_table);
    struct candidates ahead = {0};
    for (uint32_t free_slots = 0;;) {
        item->index = next_candidate(scope, worker, iterator->index, &ahead);
        if (item->index >= end)
            return ITERATOR_DONE;
        iterator->index = item->index + 1;
        if (!stream_table_is_live(worker->stream_table, item->index)) {
            findings_unflag(&worker->findings, item->index);
            if (++free_slots % FREE_SLOTS_PER_CLOCK_READING != 0)
                continue;
        } else if (!visit(context, item)) {
            return ITERATOR_STOPPED;
        }
        if (slice_is_over(slice))
            return ITERATOR_PAUSED;
    }
}

enum iterator_result iterator_run(struct stream_iterator *iterator, struct admin *admin,
                                  struct slice slice,
                                  bool (*visit)(void *context, const struct iterator_item *item),
                                  void *context)
{
    for (struct worker_entry *worker;
         (worker = worker_totals_next_worker(admin->totals, iterator->serial));) {
        if (worker->serial != iterator->serial)
            *iterator = (struct stream_iterator){iterator->scope, worker->serial, 0};
        struct iterator_item item = {
            worker, worker_entry_condition(worker, admin->config->liveness.stuck_after_ms), 0};
        enum iterator_result result = iterate_worker(iterator, &item, slice, visit, context);
        if (result != ITERATOR_DONE)
            return result;
        *iterator = (struct stream_iterator){iterator->scope, worker->serial + 1, 0};
    }
    return ITERATOR_DONE;
}
