/* The workers, and the counts that outlive them. */
#pragma once

#include "admin/streams/findings.h"
#include "admin/streams/worker_condition.h"

#include <sys/types.h>

/* The place of one worker, and of each that replaces it. */
struct worker_entry {
    const struct stream_table *stream_table; /* NULL while the seat is empty */
    pid_t pid;
    uint64_t serial;
    uint64_t started_ms;
    uint64_t starts;
    struct findings findings;
};

struct worker_totals {
    size_t worker_count;
    struct stream_counters dead_workers; /* summed over dead workers; no gauges */
    struct worker_entry workers[];       /* indexed by worker slot */
};

/* NULL without memory. */
struct worker_totals *worker_totals_new(size_t worker_count);
void worker_totals_free(struct worker_totals *totals);

void worker_entry_start(struct worker_entry *worker, pid_t pid, uint64_t serial,
                        const struct stream_table *stream_table);
/* Folds in a dead worker's counters, with its live streams as worker_died. Returns how many. */
uint64_t worker_totals_add_dead_worker(struct worker_totals *totals, struct worker_entry *worker);

/* The worker with the lowest serial that is `serial` or more; or NULL. */
struct worker_entry *worker_totals_next_worker(struct worker_totals *totals, uint64_t serial);

/* Over all workers, dead and alive. */
void worker_totals_sum(const struct worker_totals *totals, struct stream_counters *out);
uint64_t counters_completed(const struct stream_counters *counters);
uint64_t counters_live(const struct stream_counters *counters);

/* Of an occupied seat, now. */
struct worker_condition worker_entry_condition(const struct worker_entry *worker,
                                               uint64_t stuck_after_ms);
uint64_t worker_entry_restarts(const struct worker_entry *worker);
