/* Reads the records of all segment lists in order of position, for recovery. */
#pragma once

#include "broker/log/writer_internal.h"

/* The place in one segment list. */
struct cursor {
    struct segment_list *list;
    size_t index; /* of the segment being read */
    struct log_scan scan;
    uint64_t passed; /* the position of the last record that was read or skipped */
    bool has_next;
    struct record next;
};

struct cursors {
    struct log_writer *writer;
    /* If set, skipped records are added to the offsets of their segments, and damage is logged. */
    bool is_loading;
    int errnum;
    struct cursor of_list[LOG_SEGMENT_LISTS];
};

/* Starts each list at its first record after the position that `after` has for it. */
void cursors_open(struct cursors *cursors, const uint64_t after[LOG_SEGMENT_LISTS]);
void cursors_close(struct cursors *cursors);
/* Returns the cursor that holds the log's next record, or NULL at the end or after an error. */
struct cursor *cursors_earliest(struct cursors *cursors);
void cursors_advance(struct cursors *cursors, struct cursor *cursor);

static inline struct segment *cursor_segment(const struct cursor *cursor)
{
    return cursor->list->segments[cursor->index];
}
