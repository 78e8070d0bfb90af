/* A point is a snapshot of the log's state, from which a later start can resume without reading the
 * records before it. The log's owner stores the point with its own state of the same instant, which
 * is the effect of every commit, eviction and release so far.
 *
 * To save one: call log_point_new on the loop, outside the observer's callbacks; call
 * log_point_sync on any thread; store log_point_bytes durably; and call log_point_finish on the
 * loop. Only one point may be under way at a time. */
#pragma once

#include "broker/log/writer.h"

struct log_point;

/* Does no I/O. Returns NULL if out of memory. */
struct log_point *log_point_new(struct log_writer *writer);
/* Syncs the log up to the point. Blocks. Returns 0 or an errno value. */
int log_point_sync(struct log_point *point);
/* Usually a few KiB. */
struct text log_point_bytes(const struct log_point *point);
/* Frees the point. Even if it was not `saved`, the segments that were evicted before it are now
 * removed, because a full disk may need their space. */
void log_point_finish(struct log_writer *writer, struct log_point *point, bool saved);

/* Call this between log_writer_open and log_writer_recover, with the bytes of the last point that
 * was saved. Recovery then reports only the records after the point, and then the evictions after
 * it. Returns false if the folder no longer matches the point. Recovery then reports every record
 * in the files, as it does without this call, so the owner must start from an empty state. */
bool log_point_resume(struct log_writer *writer, struct text bytes);
