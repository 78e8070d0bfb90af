/* Makes a consistent copy of the history folder while publishing, eviction and compaction go on.
 * The event loop does none of the I/O. One backup runs at a time. */
#pragma once

#include "base/os/completion.h"
#include "broker/log/writer.h"

struct backup;
struct event_base;

/* Starts a backup into the absolute path `dir`, unless one is running. `*running` starts as NULL,
 * and points to the backup until it ends. The outcome's count is the number of bytes written. */
void backup_start(struct backup **running, struct event_base *base, struct log_writer *writer,
                  struct text dir, struct completion completion);

/* Fails the backup's completion. Call it before the writer is closed. It waits a second at most,
 * even if the target's disk hangs. Does nothing for NULL. */
void backup_cancel(struct backup *backup);
