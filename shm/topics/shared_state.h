/* The topic index's shared memory. The master is the only writer.
 *
 * The index is a log-structured merge tree. Each key has a value and a list of postings. Changes go
 * to the active memtable. A full memtable is written to a run, which is an immutable sorted file,
 * and runs are merged in the background. A key's newest value wins, and its lists concatenate.
 *
 *     oldest                                                      newest
 *     runs[0], runs[1], ... runs[run_count - 1], previous memtable, active memtable
 *
 * The previous memtable stays readable after it has been written to a run, so recent data never
 * needs a file. The two memtables swap roles each time. */
#pragma once

#include "shm/topics/memtable.h"
#include "shm/topics/run.h"

#define INDEX_MAX_RUNS 24

/* Which memtables and runs make up the index. */
struct index_view {
    uint64_t generation; /* of the active memtable; the previous one's is one less */
    /* The positions of the active and of the previous memtable are higher than these. */
    uint64_t active_after, previous_after;
    bool has_previous;
    bool is_rebuilding; /* only the master may read */
    uint32_t run_count;
    struct run_info runs[INDEX_MAX_RUNS];
};

/* Facts about all topics together, with which most reads need no lookup. Each is raised before the
 * change that it describes. */
struct index_summary {
    _Atomic uint64_t evicted;          /* the highest `evicted` of any row */
    _Atomic uint64_t hidden;           /* no entry after this position is trimmed or deleted */
    _Atomic uint64_t deleted;          /* the last deletion */
    _Atomic uint64_t deepest_deletion; /* the most slashes of any deleted wildcard */
    /* Not 0 while a wildcard's deletion has not reached the rows of all its topics. */
    _Atomic uint64_t deletions_pending;
    _Atomic uint64_t uncertain; /* up to here, the index does not know what was evicted */
    /* 0 once `uncertain` is older than the longest max_age. It then counts only against cursors. */
    _Atomic uint64_t uncertain_is_recent;
    _Atomic uint64_t forgotten; /* the highest position in any row that has been forgotten */
    /* A row that has been empty for forget_after_ms, or since before forget_before_ms, is
     * forgotten. */
    _Atomic uint64_t forget_after_ms, forget_before_ms;
    /* The eviction marks of a migrated folder; see old_marks.h. */
    _Atomic uint64_t old_marks_through, old_marks_key[2];
    _Atomic uint64_t unlisted; /* a walk gives every entry after this position */
    /* No readable entry is at or before these positions: in any list, and in each list. */
    _Atomic uint64_t all_gone_through;
    _Atomic uint64_t gone_through[POSTING_LISTS];
    _Atomic uint64_t tenant_evictions; /* how many entries were ever evicted for a tenant */
};

struct index_shared {
    struct hash_key hash_key; /* set before any reader exists */
    /* views[view_version % 2] is current. The master fills the other and then raises the version,
     * so a copy is good if the version is the same after it. */
    _Atomic uint64_t view_version;
    struct index_view views[2];
    /* The writer has closed. After an upgrade another one may be merging these runs away. */
    _Atomic bool is_closed;
    struct index_summary summary;
    struct memtable memtables[2]; /* by generation % 2 */
};
