/* The shared table that says which file, and which part of it, holds a position.
 *
 * Each segment has a sparse table of offsets, with one entry for every few KiB of its file. The
 * bytes from one entry to the next are a block, which is what a reader reads at a time.
 *
 * One process writes, and the others read without locks. A segment only grows while it is in a
 * list. To change a list, the writer fills the unused one of two arrays and raises the list's
 * version. A reader that finds the version changed afterwards starts again. */
#pragma once

#include "shm/log/segment_file.h"

#include <stdatomic.h>

/* Enough lists for the default class, the configured classes, removed classes that still have
 * events, and deletions. */
#define LOG_SEGMENT_LISTS 32
#define LOG_DELETION_LIST (LOG_SEGMENT_LISTS - 1)
/* The records of all durable streams are in this list, which keeps everything. */
#define LOG_DURABLE_LIST (LOG_SEGMENT_LISTS - 2)
#define LOG_SEGMENTS_PER_LIST 2048
#define LOG_SEGMENTS 4096
#define LOG_OFFSETS_PER_SEGMENT 8192

struct log_offsets {
    _Atomic uint32_t count;
    uint32_t offsets[LOG_OFFSETS_PER_SEGMENT];
    uint64_t positions[LOG_OFFSETS_PER_SEGMENT];
};

struct log_segment {
    struct segment_file file;
    uint32_t secret;         /* for record_find */
    _Atomic bool is_damaged; /* a read of it may fail, so waiting for the page cache is futile */
    _Atomic uint64_t last;   /* the last committed position that it covers, or 0 */
    _Atomic uint64_t length; /* committed bytes */
};

struct log_segment_list {
    _Atomic uint64_t evicted_through; /* eviction has passed its records up to this position */
    _Atomic bool holds_kept;          /* some of those records may have been kept */
    _Atomic bool keeps;               /* its class's `keep` is not "recent" */
    _Atomic uint64_t version;
    struct log_segment_order {
        uint32_t count;
        uint16_t slots[LOG_SEGMENTS_PER_LIST]; /* indexes into the table's arrays, oldest first */
    } orders[2];
};

struct log_segment_table {
    struct log_segment_list lists[LOG_SEGMENT_LISTS];
    struct log_segment segments[LOG_SEGMENTS];
    struct log_offsets offsets[LOG_SEGMENTS]; /* only the pages in use take memory */
};

/* Adds an entry for the record at `offset`, if the last entry is far enough before it. `capacity`
 * is the size that the file may reach. */
void log_offsets_add(struct log_offsets *table, uint64_t capacity, uint64_t position,
                     uint64_t offset);
/* The offset from which a scan finds `position` soonest. */
uint64_t log_offsets_seek(const struct log_offsets *table, uint64_t position);

/* Returns the array to fill with a list's new slots. It takes effect with the next call. */
struct log_segment_order *log_segment_list_edit(struct log_segment_list *list);
void log_segment_list_publish(struct log_segment_list *list);

/* The block that holds a position if its segment does. */
struct log_place {
    struct segment_file file;
    uint32_t secret;
    bool is_damaged;
    uint64_t offset, end; /* equal if the segment has no readable record that early */
    uint64_t last;        /* of the segment */
};

/* Returns the first position, from `position` on, that a segment of the list covers, or UINT64_MAX.
 * If that is `position` itself, *out is set. */
uint64_t log_segment_table_locate(const struct log_segment_table *table, unsigned list_index,
                                  uint64_t position, struct log_place *out);
