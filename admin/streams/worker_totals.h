/* The workers, and the counts that outlive them. */
#pragma once

#include "admin/streams/findings.h"

#include <sys/types.h>

/* The place of one worker, and of each that replaces it. */
struct worker_slot {
    const struct stream_table *stream_table; /* NULL while the seat is empty */
    pid_t pid;
    uint64_t serial;
    uint64_t started_ms;
    uint64_t starts;
    struct findings findings;
};

struct books {
    struct worker_slot *worker_slots;
    size_t worker_slot_count;
    struct stream_counters departed; /* summed over dead workers; no gauges */
};

/* False without memory. */
bool books_init(struct books *books, size_t worker_slot_count);
void books_free(struct books *books);

void books_take_worker_slot(struct worker_slot *worker_slot, pid_t pid, uint64_t serial,
                            const struct stream_table *stream_table);
/* Folds in a dead worker's counters, with its live streams as worker_died. Returns how many. */
uint64_t books_vacate_worker_slot(struct books *books, struct worker_slot *worker_slot);

/* The worker with the lowest serial that is `serial` or more; or NULL. */
struct worker_slot *books_worker_slot_from(const struct books *books, uint64_t serial);

/* Over all workers, dead and alive. */
void books_total(const struct books *books, struct stream_counters *out);
uint64_t counters_completed(const struct stream_counters *counters);
uint64_t counters_live(const struct stream_counters *counters);

/* Of an occupied seat, now. */
struct worker_condition worker_slot_condition(const struct worker_slot *worker_slot,
                                              uint64_t stuck_after_ms);
uint64_t worker_slot_restarts(const struct worker_slot *worker_slot);
