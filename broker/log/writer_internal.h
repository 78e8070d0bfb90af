/* The writer's state, shared by the files that implement writer.h:
 *
 * - writer.c appends, writes and commits.
 * - open_close.c opens and closes the folder.
 * - recovery.c rebuilds the state at start-up.
 * - classes.c maps retention classes to segment lists.
 * - eviction.c evicts old records.
 * - head_and_checkpoint.c reads and writes those two files.
 *
 * Each retention class has a segment list: a series of files to which its records are appended.
 * Positions are numbered across all lists. */
#pragma once

#include "broker/log/writer.h"
#include "shm/log/files.h"

#define BOOT_ID_BYTES 36

/* The part of a segment list's state that is saved in the head file. */
struct segment_list_state {
    uint64_t last;       /* the last position committed to the list, even if it is evicted */
    uint64_t class_hash; /* of its class's first selector; 0 for the default class */
    uint64_t max_bytes, max_age_ms;
    enum config_keep keep;
};

struct segment_list {
    struct log_segment_list *shared;
    struct segment_list_state state;

    uint64_t appended;       /* like state.last, but including uncommitted records */
    uint64_t end_segment;    /* like shared->end_segment, but including uncommitted ones */
    int fd;                  /* of the last segment, or -1 */
    bool needs_new_segment;  /* nothing more may be added to the last segment */
    bool needs_truncate;     /* the files hold bytes that were rolled back */
    uint64_t first_unsynced; /* the first segment that still has to be synced */
    bool needs_sync;

    uint64_t file_bytes, events;
    uint64_t newest_event, newest_event_bytes; /* the newest event's position and length */

    struct log_scan scan; /* eviction's place in the first segment */
    bool has_oldest;
    bool oldest_is_loaded; /* the texts of `oldest` are still in the scan's window */
    struct record oldest;
};

struct log_writer {
    const struct config *config;
    struct log_observer observer;
    struct log_shared *shared;
    int shared_fd, folder, lock, head_fd;

    uint64_t epoch;
    uint64_t appended;            /* the last position given out */
    struct buffer batch, written; /* encoded records: appended, and written but not committed */
    /* `head` is scratch space for encoding; files_to_delete holds struct log_name items. */
    struct buffer head, files_to_delete;
    uint8_t list_of_class[CONFIG_MAX_CLASSES];

    char boot_id[BOOT_ID_BYTES];
    bool head_marked_open; /* the head file on disk says that this run has the log open */
    bool always_synced;    /* history.sync has been "always" since the start */
    bool folder_changed;   /* the folder has a new file and must be synced */
    uint64_t checkpoint_version;
    uint64_t eviction_due_us;
    uint64_t events_ever;

    struct segment_list lists[LOG_SEGMENT_LISTS];
};

static inline struct log_segment *segment_at(const struct segment_list *list, uint64_t index)
{
    return &list->shared->segments[index % LOG_SEGMENTS];
}

static inline struct log_name segment_file_name(const struct log_writer *writer,
                                                const struct segment_list *list, uint64_t index)
{
    return log_segment_name((unsigned)(list - writer->lists), segment_at(list, index)->first);
}

/* writer.c: counts a committed record, records its id, and tells the observer. */
void log_apply_committed(struct log_writer *writer, const struct record *record);
void segment_list_close_file(struct segment_list *list);
/* Truncates or deletes the segment files that hold rolled-back bytes. */
int log_truncate_uncommitted(struct log_writer *writer);

/* classes.c: returns the segment list for a record. The first of its topics decides. */
/* The size at which the list starts a new segment. */
uint64_t segment_target_bytes(const struct segment_list *list);
/* eviction.c: evicts all of the list's records up to `position`. */
void log_evict_through(struct log_writer *writer, struct segment_list *list, uint64_t position);

/* head_and_checkpoint.c: the decoded content of the head file. */
struct log_head {
    char boot_id[BOOT_ID_BYTES];
    bool closed, always_synced;
    uint64_t origin, committed;
    struct log_epoch epoch; /* the last one */
    uint64_t evicted_through[LOG_SEGMENT_LISTS];
    struct segment_list_state lists[LOG_SEGMENT_LISTS];
};

/* False if the file is absent or damaged. */
bool log_head_read(int folder, struct log_head *out);
/* Records in the head file that everything up to `committed` is in the segments. `lasts` holds each
 * list's last position. Does not sync. */
int log_head_write(struct log_writer *writer, uint64_t committed,
                   const uint64_t lasts[LOG_SEGMENT_LISTS]);
/* Writes the current state to the head file, and syncs it. Blocks. */
int log_head_sync(struct log_writer *writer, bool closed);
/* Loads the checkpoint into the shared state, except for its lost ranges, which are appended to
 * `lost_ranges`. Returns false if the file is absent or damaged. */
bool log_checkpoint_read(struct log_writer *writer, struct buffer *lost_ranges);
