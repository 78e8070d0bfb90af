/* The file that stores a segment's table of offsets, so that a start need not read the segment. It
 * is built again if it is missing or damaged. For a compacted segment that no point lists yet, it
 * also shows whether the segment has been cut short. */
#pragma once

#include "shm/log/segment_table.h"

/* How much of a segment an offsets file covers. */
struct offsets_extent {
    uint64_t length, last;
};

void offsets_file_encode(const struct log_offsets *table, struct offsets_extent extent,
                         uint32_t secret, struct buffer *content);
/* Returns false unless the content is intact and has this secret. */
bool offsets_file_extent(struct text content, uint32_t secret, struct offsets_extent *extent);
/* Fills an empty table. Returns false, and leaves the table empty, unless the content is intact,
 * has this secret, and covers at most `file_bytes`. */
bool offsets_file_decode(struct text content, uint32_t secret, uint64_t file_bytes,
                         struct log_offsets *table, struct offsets_extent *extent);
