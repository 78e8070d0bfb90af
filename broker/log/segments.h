/* The writer's own state of each segment and each segment list, and the changes that keep the
 * shared table (shm/log/segment_table.h) in step with it.
 *
 * Each retention class has a segment list: a series of files to which its records are appended.
 * Positions are numbered across all lists. */
#pragma once

#include "base/config/config.h"
#include "shm/log/scan.h"
#include "shm/log/segment_table.h"

/* The most segments that segment_list_replace takes at once. */
#define SEGMENTS_PER_REPLACEMENT 64

/* What a segment's records mean for the budget. It is part of a point. */
struct segment_usage {
    /* Of the records that count against the budget. Damage can leave these too high, so they decide
     * when to evict or to compact, but never what is dropped. */
    uint64_t live_bytes, live_events;
    uint64_t fixed_bytes; /* do not count, but the last compaction had to copy them */
    bool has_kept;        /* eviction has passed a record here that must stay */
    bool has_garbage;     /* the file may hold the data of evicted or released records */
};

struct segment {
    struct log_segment *shared; /* NULL for a free slot */
    struct log_offsets *offsets;
    uint16_t slot;
    uint64_t capacity;     /* the file never grows beyond this */
    uint64_t written;      /* the length, including uncommitted bytes */
    uint64_t saved_length; /* this much is synced, and covered by the offsets file */
    bool needs_sync;
    struct segment_usage usage;

    /* For compaction. */
    bool is_being_copied;
    bool has_new_garbage;         /* since the copy began */
    bool needs_check;             /* a reader suspects damage */
    bool needs_repair;            /* it is damaged, or an fsync of it has failed */
    bool needs_erasing;           /* it may hold deleted data, which must go now */
    uint64_t unreadable_since_ms; /* monotonic; 0 unless a read has failed */
};

/* The part of a segment list's state that is saved in the head file. */
struct segment_list_state {
    uint64_t last;       /* the last position committed to the list, even if it is evicted */
    uint64_t class_hash; /* of its class's first selector; 0 for the default class */
    uint64_t max_bytes, max_age_ms;
    enum config_keep keep;
    bool holds_kept;
};

struct segment_list {
    struct log_segment_list *shared;
    struct segment_list_state state;

    size_t count;           /* of `segments` */
    size_t committed_count; /* the first so many are visible to readers */
    uint64_t appended;      /* like state.last, but including uncommitted records */
    int fd;                 /* of the last segment, or -1 */
    bool needs_new_segment; /* nothing more may be added to the last segment */
    bool needs_truncate;    /* the files hold bytes that were rolled back */
    bool needs_sync;
    /* At start: where the first segment begins that is missing or short, although the last point
     * says that it had live records. 0 if there is none. */
    uint64_t damaged_from;

    uint64_t file_bytes, live_bytes, live_events; /* sums over the segments */
    uint64_t newest_event, newest_event_bytes;    /* the newest event's position and length */

    /* Eviction's place. `swept` is the shared evicted_through, except while records that were kept
     * are being looked at again. */
    uint64_t swept;
    struct segment *scanned; /* the segment that `scan` has open, or NULL */
    struct log_scan scan;
    bool has_oldest;
    bool oldest_is_loaded; /* the texts of `oldest` are still in the scan's window */
    struct record oldest;

    struct segment **segments; /* oldest first, with room for LOG_SEGMENTS_PER_LIST */
};

struct segment_pool {
    struct log_segment_table *table;
    size_t used;
    struct segment slots[LOG_SEGMENTS];
};

/* Returns an empty segment that is in no list, or NULL if every slot is taken. */
struct segment *segment_new(struct segment_pool *pool, struct segment_file file, uint32_t secret);
/* No reader may be able to find it any more. */
void segment_free(struct segment_pool *pool, struct segment *segment);

static inline struct log_name segment_name(const struct segment *segment)
{
    return segment_file_name(segment->shared->file, LOG_SEGMENT_SUFFIX);
}

/* Appends the names of its offsets file and of its own. */
void segment_append_names(const struct segment *segment, struct buffer *names);
/* Opens a scan that finds `position` soon. Returns 0 or an errno value. */
int segment_open_scan(const struct segment *segment, int folder, uint64_t position,
                      struct log_scan *scan);
/* A read error may pass, so records are given up only once it has lasted for half a minute. */
void segment_note_read_error(struct segment *segment);
bool segment_stays_unreadable(const struct segment *segment);
/* The size at which the list starts a new segment. */
uint64_t segment_target_bytes(const struct segment_list *list);

static inline struct segment *segment_list_last(const struct segment_list *list)
{
    return list->count > 0 ? list->segments[list->count - 1] : NULL;
}

/* The number of committed segments that start at or before `position`. */
size_t segment_list_count_through(const struct segment_list *list, uint64_t position);
/* The committed segment that covers `position`, or NULL. */
struct segment *segment_list_find(const struct segment_list *list, uint64_t position);

/* Shows readers the first `committed_count` segments. */
void segment_list_publish(struct segment_list *list);
/* Takes `count` committed segments from `index` on out of the list, and frees them. `replacement`,
 * unless it is NULL, takes their place. */
void segment_list_replace(struct segment_list *list, struct segment_pool *pool, size_t index,
                          size_t count, struct segment *replacement);
void segment_list_close_file(struct segment_list *list);
void segment_list_close_scan(struct segment_list *list);

/* Makes the record at `offset` readable, unless it is already. */
void segment_add_record(struct segment_list *list, struct segment *segment,
                        const struct record *record, uint64_t offset);
/* These start and stop counting a record against the list's budget. */
void segment_count_record(struct segment_list *list, struct segment *segment,
                          const struct record *record);
void segment_uncount_record(struct segment_list *list, struct segment *segment,
                            const struct record *record);
