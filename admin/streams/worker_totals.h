/* The workers, and the counts that outlive them. */
#pragma once

#include "admin/streams/findings.h"

#include <sys/types.h>

/* The place of one worker, and of each that replaces it. */
struct seat {
    const struct slab *slab; /* NULL while the seat is empty */
    pid_t pid;
    uint64_t serial;
    uint64_t started_ms;
    uint64_t starts;
    struct findings findings;
};

struct books {
    struct seat *seats;
    size_t seat_count;
    struct slab_counters departed; /* summed over dead workers; no gauges */
};

/* False without memory. */
bool books_init(struct books *books, size_t seat_count);
void books_free(struct books *books);

void books_take_seat(struct seat *seat, pid_t pid, uint64_t serial, const struct slab *slab);
/* Folds in a dead worker's counters, with its live streams as worker_died. Returns how many. */
uint64_t books_vacate_seat(struct books *books, struct seat *seat);

/* The worker with the lowest serial that is `serial` or more; or NULL. */
struct seat *books_seat_from(const struct books *books, uint64_t serial);

/* Over all workers, dead and alive. */
void books_total(const struct books *books, struct slab_counters *out);
uint64_t counters_completed(const struct slab_counters *counters);
uint64_t counters_live(const struct slab_counters *counters);

/* Of an occupied seat, now. */
struct worker_condition seat_condition(const struct seat *seat, uint64_t stuck_after_ms);
uint64_t seat_restarts(const struct seat *seat);
