/* The file work of a compaction: reads neighbouring segments, and writes the records that are still
 * needed to one new file. Records keep their positions, ids and order. These functions block, use
 * nothing but their argument, and run on the compaction thread. */
#pragma once

#include "broker/log/segments.h"
#include "broker/log/writer.h"

struct copy_source {
    struct segment_file file;
    uint32_t secret;
    uint64_t length, last;
    bool has_kept;
    bool may_drop_unreadable; /* otherwise a read error fails the copy, because it may pass */

    bool is_damaged; /* out */
    int read_error;  /* out */
};

struct segment_copy {
    int folder;
    uint32_t secret;
    uint64_t swept, evicted_through; /* of the list, when the copy began */
    const struct log_observer *observer;
    _Atomic bool is_cancelled; /* any thread may set it */
    size_t source_count;
    struct copy_source sources[SEGMENTS_PER_REPLACEMENT];
    struct segment_file file; /* the new one */
    uint64_t expected_bytes;

    /* The results. */
    uint64_t length;
    uint64_t record_bytes, events; /* without a filler */
    struct buffer lost_ranges;     /* struct log_lost_range */
    struct log_offsets offsets;
};

/* Only reads the sources, and sets their results. Each returns 0 or an errno value. */
int segment_copy_check(struct segment_copy *copy);
/* Writes and syncs the new file under a temporary name. */
int segment_copy_write(struct segment_copy *copy);
/* Gives the new file its name. From then on, a start uses it in place of the sources. */
int segment_copy_rename(const struct segment_copy *copy);
/* Removes whatever the two functions above have created. */
void segment_copy_remove(const struct segment_copy *copy);
