/* The file work of a backup. Each function blocks, so backup.c calls them on a thread, in the order
 * in which they are declared. One that returns false has set `error`. */
#pragma once

#include "broker/log/snapshot.h"

#include <stdatomic.h>

/* Set `source` and `target_path`, and leave the rest zero. */
struct backup_copy {
    int source; /* the history folder; backup_copy_free closes it */
    char target_path[PATH_MAX];
    struct log_snapshot snapshot;
    atomic_bool is_cancelled; /* any thread may set it */

    struct buffer manifest, notes; /* the content for those files */
    struct buffer open_files;      /* private to copy.c */
    uint64_t bytes;                /* written so far */
    struct error error;
};

/* Opens the topic index as it was last saved. Take the snapshot after this. */
bool backup_copy_open_index(struct backup_copy *copy);
/* Opens the snapshot's segments. From then on, the log may remove or replace any file. */
bool backup_copy_open_segments(struct backup_copy *copy);
/* Writes and syncs the target folder. On failure, it removes the files that it wrote. */
bool backup_copy_write(struct backup_copy *copy);
/* Closing the last descriptor of a removed file frees its space, which can be slow. */
void backup_copy_close_files(struct backup_copy *copy);

void backup_copy_free(struct backup_copy *copy);
