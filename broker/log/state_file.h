/* The state file, which is named "notes" in the history folder. It holds revocations and finish
 * timers, which must survive the eviction of the log's records. Records are appended to it. When it
 * has doubled in size, or a write has failed, it is compacted: replaced by a file that holds only
 * the current state.
 *
 * Another file can be kept in the same way. Its owner puts its own records in `pending`. */
#pragma once

#include "base/os/callback.h"
#include "broker/log/file_job.h"
#include "shm/log/record.h"

struct state_file {
    const char *name;
    struct job_thread *thread;
    int folder;
    /* Used for compaction. It must call state_file_add for every record that is still needed. */
    struct callback write_all;

    /* Records that have been added but not yet saved. */
    struct buffer pending;
    /* The file's size now, and after the last compaction. While compacted_bytes is 0, the next save
     * compacts. */
    uint64_t file_bytes, compacted_bytes;
    bool failed;
};

/* Called once, on the loop, with 0 or an errno value. */
typedef void state_file_saved(void *context, int errnum);

/* Visits the intact records, oldest first. `visit` returns false if it is out of memory. Blocks,
 * and returns 0 or an errno value. */
int state_file_load(int folder, bool (*visit)(void *context, const struct record *record),
                    void *context);

void state_file_add(struct state_file *file, const struct record *record);
/* Makes the next save replace the file. */
void state_file_request_compaction(struct state_file *file);
/* Writes and syncs the added records on the thread. `saved` may be NULL. */
void state_file_save(struct state_file *file, state_file_saved *saved, void *context);
/* Wait for the thread's jobs first. */
void state_file_free(struct state_file *file);
