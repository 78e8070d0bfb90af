/* Narrow scopes follow two bitmaps, the worker's and the audit's, instead of reading every slot. */
#include "admin/streams/iterator.h"

#include "admin/context.h"

/* Reading the clock costs as much as passing over many free slots. */
#define FREE_SLOTS_PER_CLOCK_READING 1024

/* The bitmaps' next bits, remembered so that each is scanned once. */
struct candidates {
    uint32_t flagged, waiting;
};

static uint32_t next_candidate(enum sweep_scope scope, const struct worker_slot *worker_slot,
                               uint32_t from, struct candidates *ahead)
{
    if (scope == SWEEP_ALL)
        return from;
    if (ahead->flagged <= from)
        ahead->flagged = findings_next_flagged(&worker_slot->findings, from);
    if (scope == SWEEP_FLAGGED)
        return ahead->flagged;
    if (ahead->waiting <= from)
        ahead->waiting = stream_table_next_with_cause(worker_slot->stream_table, from);
    return (uint32_t)min_u64(ahead->flagged, ahead->waiting);
}

static enum sweep_result sweep_worker_slot(struct sweep *sweep, struct sweep_stop *stop,
                                           struct slice slice,
                                           bool (*visit)(void *, const struct sweep_stop *),
                                           void *context)
{
    struct worker_slot *worker_slot = stop->worker_slot;
    bool is_all_troubled = sweep->scope == SWEEP_TROUBLED && worker_is_stalled(&stop->worker);
    enum sweep_scope scope = is_all_troubled ? SWEEP_ALL : sweep->scope;
    uint32_t end = stream_table_high_water(worker_slot->stream_table);
    struct candidates ahead = {0};
    for (uint32_t passed = 0;;) {
        stop->index = next_candidate(scope, worker_slot, sweep->index, &ahead);
        if (stop->index >= end)
            return SWEEP_DONE;
        sweep->index = stop->index + 1;
        if (!stream_table_is_live(worker_slot->stream_table, stop->index)) {
            findings_unflag(&worker_slot->findings, stop->index);
            if (++passed % FREE_SLOTS_PER_CLOCK_READING != 0)
                continue;
        } else if (!visit(context, stop)) {
            return SWEEP_STOPPED;
        }
        if (slice_is_over(slice))
            return SWEEP_PAUSED;
    }
}

enum sweep_result sweep_run(struct sweep *sweep, struct admin *admin, struct slice slice,
                            bool (*visit)(void *context, const struct sweep_stop *stop),
                            void *context)
{
    for (struct worker_slot *worker_slot;
         (worker_slot = books_worker_slot_from(&admin->books, sweep->serial));) {
        if (worker_slot->serial != sweep->serial)
            *sweep = (struct sweep){sweep->scope, worker_slot->serial, 0};
        struct sweep_stop stop = {
            worker_slot, worker_slot_condition(worker_slot, admin->config->liveness.stuck_after_ms),
            0};
        enum sweep_result result = sweep_worker_slot(sweep, &stop, slice, visit, context);
        if (result != SWEEP_DONE)
            return result;
        *sweep = (struct sweep){sweep->scope, worker_slot->serial + 1, 0};
    }
    return SWEEP_DONE;
}
