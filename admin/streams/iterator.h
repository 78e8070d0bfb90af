/* Iterates over the live streams of all workers, in the order of worker serial and slot. An
 * iteration can be paused and resumed. The iterator holds no pointers, so workers may start and end
 * in between. */
#pragma once

#include "admin/streams/sliced_jobs.h"
#include "admin/streams/worker_totals.h"

enum iterator_scope {
    SCOPE_ALL,
    SCOPE_STUCK_OR_LEAKED, /* every stream that may be stuck or leaked, and possibly others */
    SCOPE_FLAGGED,         /* the streams with a flagged finding */
};

/* To start at the beginning, set `scope` and leave the rest zero. */
struct stream_iterator {
    enum iterator_scope scope;
    uint64_t serial; /* the worker and the slot at which to continue */
    uint32_t index;
};

/* The stream that is being visited: its worker, and the index of its slot. */
struct iterator_item {
    struct worker_entry *worker;
    struct worker_condition condition; /* read at most one slice ago */
    uint32_t index;
};

enum iterator_result {
    ITERATOR_DONE,
    ITERATOR_PAUSED,  /* the slice is over */
    ITERATOR_STOPPED, /* `visit` returned false */
};

/* Calls `visit` for each stream in the scope, from where the iterator last stopped. It always makes
 * some progress, even if the slice is already over. */
enum iterator_result iterator_run(struct stream_iterator *iterator, struct admin *admin,
                                  struct slice slice,
                                  bool (*visit)(void *context, const struct iterator_item *item),
                                  void *context);
