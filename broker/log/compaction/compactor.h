/* Runs compactions from the master's event loop, one at a time, with their file work on a thread of
 * low priority. Call these functions from a disk task (base/os/disk_task.h). */
#pragma once

#include "base/os/callback.h"
#include "broker/log/writer.h"

struct event_base;
struct compactor;

/* `files_changed` is called whenever the log may have files to delete: after a compaction, and
 * after each point. Returns NULL, with errno set, on failure. */
struct compactor *compactor_new(struct event_base *base, struct log_writer *writer,
                                struct callback files_changed);
/* Gives up the present compaction. Blocks until its file work has stopped. */
void compactor_free(struct compactor *compactor);

/* Starts a compaction if one is due. Call this a few times a second, and as the log grows. */
void compactor_poll(struct compactor *compactor);
/* True if garbage has grown so fast that writes should wait for the present compaction, to keep a
 * class's files below twice its budget. One compaction holds them up for a second at most. */
bool compactor_is_behind(const struct compactor *compactor);
