/* How a worker's event loop was doing at one moment. Times are monotonic. */
#pragma once

#include "base/util/clock.h"

#include <stdbool.h>

struct worker_condition {
    uint64_t now_ms;         /* when this was read */
    uint64_t stuck_after_ms; /* liveness.stuck_after */
    uint64_t tick_ms, ticks; /* see struct loop_heartbeat */
    uint64_t streams;        /* the number of its live streams */
};

/* The time since the worker's loop last ran its timer. */
static inline uint64_t worker_loop_age_ms(const struct worker_condition *worker)
{
    return clock_since(worker->now_ms, worker->tick_ms);
}

static inline bool worker_is_stalled(const struct worker_condition *worker)
{
    return worker_loop_age_ms(worker) >= worker->stuck_after_ms;
}
