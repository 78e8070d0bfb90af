/* Decides which workers a commit must wake.
 *
 * Waking a worker costs more than all the rest of a publish in the master, and most events concern
 * one worker. So a small batch wakes only the workers whose wake filters match one of its topics.
 * The others pass over those records in their next turn, which their tick makes sure of. */
#pragma once

#include "shm/log/record.h"
#include "shm/streams/wake_filter.h"

/* Testing more cells than this would cost as much as the wake-up. */
#define WAKE_PLAN_CELLS 64

/* Start with all zeros. */
struct wake_plan {
    /* Of the records since the last wake_plan_reset. */
    struct wake_cell cells[WAKE_PLAN_CELLS];
    size_t cell_count;
    bool has_records, wakes_all;
    /* The records since every worker was last woken. */
    uint64_t unread_records, unread_bytes;
};

/* `kept_ms` is the age at which the record is evicted. */
void wake_plan_add(struct wake_plan *plan, const struct record *record, uint64_t kept_ms);
/* Call this once the records are committed. A change of the log that added no record, such as an
 * eviction, wakes every worker. */
bool wake_plan_wakes(const struct wake_plan *plan, const struct wake_filter *filter);
void wake_plan_reset(struct wake_plan *plan);
