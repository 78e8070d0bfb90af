/* Decides which segments to compact next. It does no I/O. In order of urgency, the reasons are:
 *
 * 1. A segment is suspected of damage, is damaged, or could not be synced.
 * 2. A segment may hold deleted data, and half of history.erase_within has passed.
 * 3. A third or more of a segment is garbage, and either its list's files exceed the budget or only
 *    kept records hold the segment back. This keeps the files below twice the budget.
 * 4. A list has many small segments. */
#pragma once

#include "broker/log/writer_internal.h"

/* Deletions are erased in passes. All zeros is the state at the start. Times are monotonic. */
struct erasure {
    bool has_run;              /* deletions that a start finds are due at once */
    uint64_t waiting_since_ms; /* when a deletion that no pass covers was first seen; or 0 */
    uint64_t through;          /* the last deletion that the present pass covers; 0 if none runs */
    uint64_t since_ms;         /* when the first deletion of that pass was seen */
    bool has_marked;           /* the pass has marked its segments */
};

/* Starts and ends passes. Call this before plan_choose. */
void erasure_update(struct erasure *erasure, struct log_writer *writer, uint64_t now_ms);
bool erasure_is_overdue(const struct erasure *erasure, const struct log_writer *writer,
                        uint64_t now_ms);

/* A run of neighbouring segments. */
struct plan {
    struct segment_list *list;
    size_t index, count;
    bool only_checks;
};

/* Returns false if there is nothing to do. Nothing more is appended to the segments of a plan that
 * copies. */
bool plan_choose(struct log_writer *writer, struct plan *out);
/* True if garbage has brought some list's files close to twice its budget. */
bool plan_is_overfull(const struct log_writer *writer);
