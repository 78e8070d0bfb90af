/* The state file, which is named "notes" in the history folder. It holds revocations, and the
 * finish timers of history format 1 until the topic index has them. Records are appended to it.
 * When it has doubled in size, or a write has failed, it is compacted: replaced by a file that
 * holds only the current state. A large state is written in slices, one in each turn of the loop.
 *
 * Another file can be kept in the same way. Its owner puts its own records in `pending`. */
#pragma once

#include "broker/log/file_job.h"
#include "shm/log/record.h"

#define STATE_FILE_SLICE_BYTES (256u << 10)

struct state_file {
    const char *name;
    struct job_thread *thread;
    int folder;
    /* Used for compaction. It adds the records that are still needed, from the start if `is_first`.
     * It may stop once `pending` holds STATE_FILE_SLICE_BYTES, and is then called again later. It
     * returns true once it has added all, including those that arose between the calls. */
    bool (*write_slice)(void *context, bool is_first);
    void *context;

    /* Records that have been added but not yet saved. */
    struct buffer pending;
    /* The file's size now, and after the last compaction. While compacted_bytes is 0, the next save
     * compacts. */
    uint64_t file_bytes, compacted_bytes;
    bool must_compact;

    /* True from the start of a compaction until its last slice has been submitted. */
    bool is_compacting;
    struct save_waiter *waiters;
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
/* Writes and syncs the added records on the thread. `saved` may be NULL. During a compaction,
 * it is called when that ends. */
void state_file_save(struct state_file *file, state_file_saved *saved, void *context);
/* Wait for the thread's jobs first. */
void state_file_free(struct state_file *file);
