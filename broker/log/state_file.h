/* The notes file: revocations and waits, which must outlive the log's eviction. Notes are appended;
 * when the file has doubled, or a write has failed, it is replaced by what is still in force. */
#pragma once

#include "base/os/job_thread.h"
#include "shm/log/record.h"

struct notes {
    struct disk *janitor;
    int folder;
    /* Calls notes_add for all that is in force. */
    void (*restate)(void *context);
    void *context;

    struct buffer pending;
    uint64_t file_bytes, restated_bytes; /* 0: the next write replaces the file */
    bool failed;
};

/* Told once, on the loop, with 0 or an errno value. */
typedef void notes_saved(void *context, int error_number);

/* Visits the intact notes, oldest first, until `visit` is out of memory. Blocks. Returns 0 or an
 * errno value. */
int notes_load(int folder, bool (*visit)(void *context, const struct record *note), void *context);

void notes_add(struct notes *notes, const struct record *note);
/* Queues the write and sync of what was added. `saved` may be NULL. */
void notes_save(struct notes *notes, notes_saved *saved, void *context);
/* Drain the janitor first. */
void notes_free(struct notes *notes);
