/* The state that the log's writer shares with its readers: how far the log goes, which segment
 * files hold it, which id each position has, and what has been evicted or lost. It lives in one
 * sparse memfd that readers cannot write to.
 *
 * There are no locks, so the order of the writer's stores matters. It fills an element of a table
 * before it raises the table's count. It records an eviction mark before it advances
 * `evicted_through`. It advances `committed` last of all.
 *
 * Each table is a ring: its indexes only grow, and are used modulo the table's size. */
#pragma once

#include "base/model/event_id.h"
#include "shm/log/eviction_marks.h"

/* Enough lists for the default class, the configured classes, and removed classes that still have
 * events. */
#define LOG_SEGMENT_LISTS 32
#define LOG_SEGMENTS 2048
#define LOG_EPOCHS 65536
#define LOG_LOST_RANGES 4096

struct log_segment {
    _Atomic uint64_t first;    /* the position of its first record, which is in the file's name */
    _Atomic uint64_t capacity; /* the file never grows beyond this */
    _Atomic uint64_t length;   /* committed bytes */
    uint64_t written;          /* for the writer only: the length including uncommitted bytes */
};

struct log_segment_list {
    _Atomic uint64_t evicted_through; /* its records up to this position are evicted */
    _Atomic uint64_t first_segment, end_segment;
    struct log_segment segments[LOG_SEGMENTS];
};

/* A run of consecutive ids. From `position` up to the next epoch's position, ids count up from
 * `id`. */
struct log_epoch {
    uint64_t position;
    struct event_id id;
};

/* Positions whose records were lost to damage, or never reached this node. Both ends are
 * included. */
struct log_lost_range {
    uint64_t first, last;
};

struct log_shared {
    _Atomic uint64_t committed;
    _Atomic uint64_t last_evicted_entry;  /* the highest position of an evicted event or end */
    _Atomic uint64_t uncertain_through;   /* up to here, entries on unknown topics may be gone */
    _Atomic uint64_t lost_ranges_through; /* the end of the last lost range */
    _Atomic uint32_t lists_used;          /* a bit for each list that has had a segment */
    _Atomic uint64_t epoch_count, lost_range_count;
    _Atomic uint64_t complete_ms; /* see log_writer_note_complete */
    uint64_t origin; /* the epoch of position 0, and of any that `epochs` no longer covers */
    bool clustered;

    struct log_segment_list lists[LOG_SEGMENT_LISTS];
    struct log_epoch epochs[LOG_EPOCHS];
    struct log_lost_range lost_ranges[LOG_LOST_RANGES];
    struct eviction_marks eviction_marks;
};

/* Both return NULL, with errno set, on failure. The new descriptor is close-on-exec. */
struct log_shared *log_shared_create(int *fd);
const struct log_shared *log_shared_attach(int fd);
void log_shared_detach(const struct log_shared *shared);

/* Records the id of a position. Positions must be assigned in increasing order. */
void log_shared_assign_id(struct log_shared *shared, uint64_t position, struct event_id id);
struct event_id log_shared_id(const struct log_shared *shared, uint64_t position);
/* Finds the position that an id refers to. */
enum log_cursor log_shared_resolve(const struct log_shared *shared, struct event_id id,
                                   uint64_t *position);
/* Returns the last committed id that came from a cluster. Its epoch is 0 if there is none. */
struct event_id log_shared_last_cluster_id(const struct log_shared *shared);

/* Lost ranges must be added in increasing order, and must not overlap. */
void log_shared_add_lost_range(struct log_shared *shared, struct log_lost_range lost_range);
bool log_shared_next_lost_range(const struct log_shared *shared, uint64_t after,
                                struct log_lost_range *out);
bool log_shared_in_lost_range(const struct log_shared *shared, uint64_t position);

void log_shared_mark_uncertain(struct log_shared *shared, uint64_t through);

/* Returns the oldest index of a ring that is safe to read. The margin keeps readers away from the
 * element that the writer is overwriting. */
static inline uint64_t log_ring_start(uint64_t count, uint64_t size)
{
    uint64_t kept = size - 256;
    return count > kept ? count - kept : 0;
}
