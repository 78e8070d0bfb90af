/* The writer's state, for the files that make up the writer: log_writer.c appends, log_folder.c
 * opens and closes, log_recover.c rebuilds, log_retention.c evicts, log_state.c saves. */
#pragma once

#include "broker/log/writer.h"
#include "shm/log/files.h"

#define BOOT_ID_BYTES 36

/* What outlives the process, for each chain. */
struct segment_list_state {
    uint64_t last;       /* the last sequence committed to it, even if that is gone */
    uint64_t class_hash; /* the hash of its class's first selector; 0 for the default class */
    uint64_t max_bytes, max_age_ms;
};

struct segment_list {
    struct log_segment_list *shared;
    struct segment_list_state state;

    uint64_t appended;       /* as state.last, with what is not yet committed */
    uint64_t end_segment;    /* likewise */
    int fd;                  /* of the last segment, or -1 */
    bool needs_new_segment;  /* the last segment takes no more */
    bool needs_truncate;     /* files hold bytes that were rolled back */
    uint64_t first_unsynced; /* the first segment with bytes not handed out to be synced */
    bool needs_sync;

    uint64_t file_bytes, events;
    uint64_t newest_event, newest_event_bytes; /* its sequence and length */

    struct log_scan scan; /* in the first segment */
    bool has_oldest;
    bool oldest_is_loaded; /* its texts are still in the scan's window */
    struct record oldest;
};

struct log_writer {
    const struct config *config;
    struct log_observer observer;
    struct log_shared *shared;
    int shared_fd, folder, lock, head_fd;

    uint64_t epoch;
    uint64_t appended;                   /* the last sequence given out */
    struct buffer batch, written;        /* records, in order */
    struct buffer head, files_to_delete; /* scratch; names */
    uint8_t list_of_class[CONFIG_MAX_CLASSES];

    char boot_id[BOOT_ID_BYTES];
    bool head_marked_open; /* the head on the disk says that this run is writing */
    bool always_synced;    /* history.sync has been "always" since the start */
    bool folder_changed;   /* it has a new file that is not synced */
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

/* log_writer.c: counts a committed record, names its position, and tells the observer. */
void log_apply_committed(struct log_writer *writer, const struct record *record);
void segment_list_close_file(struct segment_list *list);
/* Takes rolled-back bytes out of the files. */
int log_truncate_uncommitted(struct log_writer *writer);

/* log_retention.c */
uint8_t log_list_index_for(const struct log_writer *writer, struct text topics);
uint64_t segment_target_bytes(const struct segment_list *list);
void log_evict_through(struct log_writer *writer, struct segment_list *list, uint64_t position);

/* log_state.c */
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
/* Records that all up to `committed` is in the files, with each chain's last of `lasts`. */
int log_head_write(struct log_writer *writer, uint64_t committed,
                   const uint64_t lasts[LOG_SEGMENT_LISTS]);
/* Writes the head as things stand, and syncs it. Blocks. */
int log_head_sync(struct log_writer *writer, bool closed);
/* Fills the shared tables, and appends the holes to `holes`. False if absent or damaged. */
bool log_checkpoint_read(struct log_writer *writer, struct buffer *lost_ranges);
