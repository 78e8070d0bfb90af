/* The log's state at one instant, for a backup. Together with the first bytes of each segment, a
 * snapshot is a complete log, so writing goes on while the segments are copied. */
#pragma once

#include "broker/log/writer.h"
#include "shm/log/segment_file.h"

/* A folder that holds a file of this name is a backup that was not finished. */
#define LOG_INCOMPLETE_FILE "incomplete-backup"

struct log_snapshot {
    uint64_t committed;
    struct buffer head, checkpoint; /* the content for those files */
    struct buffer segments;         /* struct snapshot_segment */
};

struct snapshot_segment {
    struct segment_file file;
    uint64_t length;
};

/* While files are held, the log removes none, and compaction is paused. Returns true once no
 * compaction is under way. */
bool log_writer_hold_files(struct log_writer *writer, bool is_held);

/* Fills a zeroed snapshot. Call it in a disk task. It does no I/O, and fails only if memory runs
 * out. Free the snapshot in either case. */
bool log_snapshot_take(const struct log_writer *writer, struct log_snapshot *out);
void log_snapshot_free(struct log_snapshot *snapshot);

/* Returns NULL if the segment was not part of the log. */
const struct snapshot_segment *log_snapshot_find(const struct log_snapshot *snapshot,
                                                 struct segment_file file);
