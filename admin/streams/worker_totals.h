/* The admin side's table of workers, and the stream counters summed over all workers, including
 * those that have ended. */
#pragma once

#include "admin/streams/findings.h"
#include "admin/streams/worker_condition.h"
#include "base/util/binary_codec.h"
#include "shm/worker_load.h"

#include <sys/types.h>

/* One worker slot: describes the worker that runs in it, and later each worker that replaces it. */
struct worker_entry {
    const struct stream_table *stream_table; /* NULL while no worker is running */
    pid_t pid;
    /* Identifies the worker in stream ids. Unlike a pid, it is not reused. */
    uint64_t serial;
    uint64_t started_ms;
    /* How many workers have been started in this worker slot. */
    uint64_t starts;
    bool is_old; /* it was started before the last upgrade, and will not be replaced */
    struct findings findings;
};

struct worker_totals {
    size_t worker_count;                 /* no later slot has had a worker */
    uint64_t earlier_restarts;           /* of the workers that had exited by the last upgrade */
    struct stream_counters dead_workers; /* summed over dead workers, without the gauges */
    struct worker_entry workers[MAX_WORKER_SLOTS]; /* indexed by worker slot */
};

/* Returns NULL if memory runs out. */
struct worker_totals *worker_totals_new(void);
void worker_totals_free(struct worker_totals *totals);

/* See base/os/handover.h. The restore marks every running worker as old. */
void worker_totals_save(const struct worker_totals *totals, struct buffer *out);
void worker_totals_restore(struct worker_totals *totals, struct binary_reader *in);

/* True if the slot has no worker and expects none, as after an old worker has exited. */
bool worker_entry_is_unused(const struct worker_entry *worker);

/* Records that a worker has been started. The entry must not have a running worker. */
void worker_entry_start(struct worker_entry *worker, pid_t pid, uint64_t serial,
                        const struct stream_table *stream_table);
/* Adds a dead worker's counters to the totals, counting its live streams as ended with worker_died,
 * and marks its entry as empty. Returns the number of those streams. */
uint64_t worker_totals_add_dead_worker(struct worker_totals *totals, struct worker_entry *worker);

/* Returns the running worker with the lowest serial that is at least `serial`, or NULL. */
struct worker_entry *worker_totals_next_worker(struct worker_totals *totals, uint64_t serial);

/* Sums the counters of all workers, dead and running. */
void worker_totals_sum(const struct worker_totals *totals, struct stream_counters *out);
uint64_t counters_completed(const struct stream_counters *counters);
uint64_t counters_live(const struct stream_counters *counters);

/* Reads the current condition of a worker, which must be running. */
struct worker_condition worker_entry_condition(const struct worker_entry *worker,
                                               uint64_t stuck_after_ms);
uint64_t worker_entry_restarts(const struct worker_entry *worker);
