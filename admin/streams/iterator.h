/* A walk over live slots, in the order of worker and slot, that can be put down and taken up again.
 * It holds no pointer, so workers may come and go meanwhile. */
#pragma once

#include "admin/streams/sliced_jobs.h"
#include "admin/streams/worker_totals.h"

enum sweep_scope {
    SWEEP_ALL,
    SWEEP_TROUBLED, /* at least every slot whose verdict may not be ok */
    SWEEP_FLAGGED,  /* those with a flagged finding */
};

/* Zero but for the scope, it is at the beginning. */
struct sweep {
    enum sweep_scope scope;
    uint64_t serial; /* where to go on */
    uint32_t index;
};

struct sweep_stop {
    struct worker_slot *worker_slot;
    struct worker_condition worker; /* at most a slice old */
    uint32_t index;
};

enum sweep_result {
    SWEEP_DONE,
    SWEEP_PAUSED,  /* the slice is over */
    SWEEP_STOPPED, /* `visit` returned false */
};

/* Always makes some progress, even if the slice is over already. */
enum sweep_result sweep_run(struct sweep *sweep, struct admin *admin, struct slice slice,
                            bool (*visit)(void *context, const struct sweep_stop *stop),
                            void *context);
