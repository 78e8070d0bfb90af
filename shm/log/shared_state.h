/* The state that the log's writer shares with its readers: how far the log goes, which segment
 * files hold it, which id each position has, and what has been evicted or lost. It lives in one
 * sparse memfd that readers cannot write to.
 *
 * There are no locks, so the order of the writer's stores matters. It fills an element of a table
 * before it raises the table's count. It records a loss before it advances `evicted_through`. It
 * advances `committed` last of all. */
#pragma once

#include "base/model/event_id.h"
#include "shm/log/reader.h"
#include "shm/log/recent_records.h"
#include "shm/log/segment_table.h"

#define LOG_EPOCHS 65536
#define LOG_LOST_RANGES 4096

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
    uint64_t time_ms; /* wall time at which the loss was found */
};

struct log_lost_ranges {
    uint64_t count;
    struct log_lost_range ranges[LOG_LOST_RANGES]; /* in order, and not touching */
};

struct log_shared {
    _Atomic uint64_t committed;
    _Atomic uint64_t last_evicted_entry;  /* the highest position of an evicted event or end */
    _Atomic uint64_t uncertain_through;   /* up to here, entries on unknown topics may be gone */
    _Atomic uint64_t lost_ranges_through; /* the end of the last lost range */
    _Atomic uint32_t lists_used;          /* a bit for each list that has had a segment */
    _Atomic uint64_t epoch_count, lost_ranges_version;
    _Atomic uint64_t longest_max_age_ms;
    _Atomic uint64_t complete_ms; /* see log_writer_note_complete */
    uint64_t origin; /* the epoch of position 0, and of any that `epochs` no longer covers */
    bool clustered;
    _Atomic bool lacks_kept_events; /* it missed entries of its cluster that may have been kept */
    /* The writer has closed. After an upgrade another one may be replacing the files named here. */
    _Atomic bool is_closed;

    struct log_epoch epochs[LOG_EPOCHS]; /* a ring: index it modulo its size */
    /* The version picks the current one, and the writer fills the other. */
    struct log_lost_ranges lost_ranges[2];
    struct recent_records recent;
    struct log_segment_table segments;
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

/* Joins the range with those that it touches. If the table is full, the oldest range is dropped and
 * `uncertain_through` covers it. */
void log_shared_add_lost_range(struct log_shared *shared, struct log_lost_range added);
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
