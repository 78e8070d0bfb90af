/* One compaction, as a series of steps. It has no event loop and no thread: its owner calls
 * compaction_work, which blocks, on any thread, and the other functions on the writer's thread.
 *
 * 1. COPY writes the needed records to a temporary file, and syncs it.
 * 2. POINT waits until the topic index has been saved after the copy. A start then never replays
 *    anything that depends on a dropped record.
 * 3. RENAME gives the file its name, and syncs the folder.
 * 4. Readers are shown the new file, and the old ones are handed out to be removed.
 *
 * A crash at any step leaves the old files, the new file, or both, and a start can use any of
 * these. A compaction that only checks a segment for damage has the single step CHECK. */
#pragma once

#include "broker/log/compaction/plan.h"

struct compaction;

enum compaction_step {
    COMPACTION_CHECK,
    COMPACTION_COPY,
    COMPACTION_POINT,
    COMPACTION_RENAME,
    COMPACTION_UNDO, /* after a failure: remove the new file */
    COMPACTION_DONE,
    COMPACTION_FAILED,
};

/* Only one may exist at a time. Returns NULL if out of memory. */
struct compaction *compaction_new(struct log_writer *writer, const struct plan *plan);
/* compaction_work must not be running. If the compaction is unfinished, its file stays until the
 * next start. */
void compaction_free(struct compaction *compaction);

enum compaction_step compaction_step(const struct compaction *compaction);
/* Does the file work of a CHECK, COPY, RENAME or UNDO step. */
void compaction_work(struct compaction *compaction);
/* Moves to the next step after compaction_work. In the POINT step, it asks for the point, and moves
 * on only if that has been saved. */
void compaction_advance(struct compaction *compaction);
/* Makes the compaction fail soon, unless it has reached the RENAME step. */
void compaction_cancel(struct compaction *compaction);
/* Removes the new file of an unfinished compaction at once. Blocks. */
void compaction_discard(struct compaction *compaction);
/* The errno value of a compaction that failed. */
int compaction_error(const struct compaction *compaction);
