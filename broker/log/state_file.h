/* The notes file: revocations and waits, which must outlive the log's eviction. Notes are appended;
 * when the file has doubled, or a write has failed, it is replaced by what is still in force. */
#pragma once

#include "base/os/callback.h"
#include "broker/log/file_job.h"
#include "shm/log/record.h"

struct state_file {
    struct job_thread *delete_thread;
    int folder;
    /* Calls state_file_add for all that is in force. */
    struct callback write_all;

    struct buffer pending;
    uint64_t file_bytes, compacted_bytes; /* 0: the next write replaces the file */
    bool failed;
};

/* Told once, on the loop, with 0 or an errno value. */
typedef void state_file_saved(void *context, int errnum);

/* Visits the intact notes, oldest first, until `visit` is out of memory. Blocks. Returns 0 or an
 * errno value. */
int state_file_load(int folder, bool (*visit)(void *context, const struct record *record),
                    void *context);

void state_file_add(struct state_file *file, const struct record *record);
/* Queues the write and sync of what was added. `saved` may be NULL. */
void state_file_save(struct state_file *file, state_file_saved *saved, void *context);
/* Drain the janitor first. */
void state_file_free(struct state_file *file);
