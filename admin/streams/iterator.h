/* A walk over live slots, in the order of worker and slot, that can be put down and taken up again.
 * It holds no pointer, so workers may come and go meanwhile. */
#pragma once

#include "admin/streams/sliced_jobs.h"
#include "admin/streams/worker_totals.h"

enum iterator_scope {
    SCOPE_ALL,
    SCOPE_STUCK_OR_LEAKED, /* at least every slot whose verdict may not be ok */
    SCOPE_FLAGGED,         /* those with a flagged finding */
};

/* Zero but for the scope, it is at the beginning. */
struct stream_iterator {
    enum iterator_scope scope;
    uint64_t serial; /* where to go on */
    uint32_t index;
};

struct iterator_item {
    struct worker_entry *worker;
    struct worker_condition condition; /* at most a slice old */
    uint32_t index;
};

enum iterator_result {
    ITERATOR_DONE,
    ITERATOR_PAUSED,  /* the slice is over */
    ITERATOR_STOPPED, /* `visit` returned false */
};

/* Always makes some progress, even if the slice is over already. */
enum iterator_result iterator_run(struct stream_iterator *iterator, struct admin *admin,
                                  struct slice slice,
                                  bool (*visit)(void *context, const struct iterator_item *item),
                                  void *context);
