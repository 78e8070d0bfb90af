/* What the log's writer tells its readers, in one sparse memfd that they cannot write: how far the
 * log goes, which files hold it, which ids its positions have, and what is gone.
 *
 * The tables are rings under ever-growing indexes. The writer fills an element, then moves the
 * count; it notes a loss, then moves the floor; and it moves `committed` last of all. */
#pragma once

#include "base/model/event_id.h"
#include "shm/log/eviction_marks.h"

/* The default class, the configured ones, and classes that are gone but still have events. */
#define LOG_SEGMENT_LISTS 32
#define LOG_SEGMENTS 2048
#define LOG_EPOCHS 65536
#define LOG_LOST_RANGES 4096

struct log_segment {
    _Atomic uint64_t first;    /* the sequence that names its file */
    _Atomic uint64_t capacity; /* it never grows past this */
    _Atomic uint64_t length;   /* committed bytes */
    uint64_t written;          /* the writer's own: with those not yet committed */
};

struct log_segment_list {
    _Atomic uint64_t evicted_through; /* its records up to this sequence are evicted */
    _Atomic uint64_t first_segment, end_segment;
    struct log_segment segments[LOG_SEGMENTS];
};

/* From `position` until the next epoch, ids count up from `id`. */
struct log_epoch {
    uint64_t position;
    struct event_id id;
};

struct log_lost_range {
    uint64_t first, last;
};

struct log_shared {
    _Atomic uint64_t committed;
    _Atomic uint64_t last_evicted_entry;  /* the last entry evicted, on any topic */
    _Atomic uint64_t uncertain_through;   /* up to here, entries on unknown topics may be gone */
    _Atomic uint64_t lost_ranges_through; /* the end of the last hole */
    _Atomic uint32_t lists_used;          /* a bit for each chain that has had a segment */
    _Atomic uint64_t epoch_count, lost_range_count;
    _Atomic uint64_t complete_ms; /* the log has all that its cluster had then; monotonic */
    uint64_t origin; /* the epoch of position 0, and of any that `epochs` no longer covers */
    bool clustered;

    struct log_segment_list lists[LOG_SEGMENT_LISTS];
    struct log_epoch epochs[LOG_EPOCHS];
    struct log_lost_range lost_ranges[LOG_LOST_RANGES];
    struct eviction_marks eviction_marks;
};

/* Both give NULL, with errno set, on failure. The new descriptor is close-on-exec. */
struct log_shared *log_shared_create(int *fd);
const struct log_shared *log_shared_attach(int fd);
void log_shared_detach(const struct log_shared *shared);

/* Gives a position its id. Positions come in order. */
void log_shared_assign_id(struct log_shared *shared, uint64_t position, struct event_id id);
struct event_id log_shared_id(const struct log_shared *shared, uint64_t position);
enum log_cursor log_shared_resolve(const struct log_shared *shared, struct event_id id,
                                   uint64_t *position);
/* The last id that came from a cluster; its epoch is 0 if there is none. */
struct event_id log_shared_last_cluster_id(const struct log_shared *shared);

/* Holes come in order, and do not overlap. */
void log_shared_add_lost_range(struct log_shared *shared, struct log_lost_range lost_range);
bool log_shared_next_lost_range(const struct log_shared *shared, uint64_t after,
                                struct log_lost_range *out);
bool log_shared_in_lost_range(const struct log_shared *shared, uint64_t position);

void log_shared_mark_uncertain(struct log_shared *shared, uint64_t through);

/* The oldest index of a ring that is safe to read. The margin keeps readers away from the element
 * that is being replaced. */
static inline uint64_t log_ring_start(uint64_t count, uint64_t size)
{
    uint64_t kept = size - 256;
    return count > kept ? count - kept : 0;
}
