/* The writer's state, shared by the files that implement writer.h and point.h:
 *
 * - writer.c appends, writes and commits.
 * - classes.c maps retention classes to segment lists.
 * - eviction.c evicts old records and removes segments.
 * - head_and_checkpoint.c reads and writes those two files.
 * - point.c saves and loads the state from which a start resumes without reading the segments.
 * - snapshot.c captures the state for a backup.
 * - startup/ opens the folder and recovers from it.
 * - compaction/ rewrites segments. */
#pragma once

#include "base/os/callback.h"
#include "broker/log/eviction_marks.h"
#include "broker/log/segments.h"
#include "broker/log/time_bounds.h"
#include "broker/log/writer.h"

#define BOOT_ID_BYTES 36

/* The decoded content of the head file. */
struct log_head {
    bool is_present; /* and intact; otherwise the rest is zero */
    char boot_id[BOOT_ID_BYTES];
    bool closed, always_synced, is_backup;
    uint64_t origin, committed, format2_from, erased_through;
    struct log_epoch epoch; /* the last one */
    uint64_t evicted_through[LOG_SEGMENT_LISTS];
    struct segment_list_state lists[LOG_SEGMENT_LISTS];
};

struct log_writer {
    const struct config *config;
    struct log_observer observer;
    struct log_shared *shared;
    struct log_reader *reader; /* for log_writer_read */
    int shared_fd, folder, lock, head_fd;

    /* The folder's secret, which is never 0 once recovery has begun. Appended segments that start
     * before `format2_from` were written in format 1, without it. */
    uint32_t secret;
    uint64_t format2_from;

    uint64_t epoch;
    uint64_t appended;            /* the last position given out */
    struct buffer batch, written; /* encoded records: appended, and written but not committed */
    struct buffer head;           /* scratch space for encoding */
    uint8_t list_of_class[CONFIG_MAX_CLASSES];

    /* Arrays of struct log_name. The last saved point may still need the retired files. */
    struct buffer retired_files, files_to_delete;
    uint64_t points_begun, last_point_finished, last_point_saved; /* points are numbered from 1 */
    bool is_compacting, is_compaction_paused;
    bool holds_files; /* a backup is opening the files, so none may be removed */
    struct callback point_finished;
    uint64_t erased_through; /* the deletions up to this position have had their data erased */
    size_t last_compacted_list;

    char boot_id[BOOT_ID_BYTES];
    bool head_marked_open;        /* the head file has been synced since it was marked as open */
    bool always_synced;           /* history.sync has been "always" since the start */
    bool folder_changed;          /* the folder has a new file and must be synced */
    struct eviction_marks *marks; /* NULL once a point holds the owner's record of evictions */
    uint64_t checkpoint_version;
    uint64_t eviction_due_us;
    uint64_t events_ever;
    struct time_bounds time_bounds;

    /* What recovery starts from. */
    struct log_head head_at_start;
    bool has_checkpoint, checkpoint_has_marks, has_format2_files;
    bool is_resumed;     /* from a point */
    uint64_t resumed_at; /* that point's position */
    bool is_recovered;

    struct segment_list lists[LOG_SEGMENT_LISTS];
    struct segment_pool pool;
    struct segment *list_segments[LOG_SEGMENT_LISTS][LOG_SEGMENTS_PER_LIST];
};

/* writer.c: counts a record that segment_add_record has made readable, records its id, and tells
 * the observer. */
void log_apply_committed(struct log_writer *writer, struct segment *segment,
                         const struct record *record);
/* Truncates or deletes the segment files that hold rolled-back bytes. */
int log_truncate_uncommitted(struct log_writer *writer);
void log_add_lost_range(struct log_writer *writer, uint64_t first, uint64_t last);

/* eviction.c: evicts all of the list's records up to `position`. */
void log_evict_through(struct log_writer *writer, struct segment_list *list, uint64_t position);
/* Removes the list's segments that eviction has passed, and that hold nothing kept. */
void log_retire_segments(struct log_writer *writer, struct segment_list *list);
/* Applies the list's `keep` to the records that eviction has passed already. */
void log_apply_keep(struct log_writer *writer, struct segment_list *list);

/* point.c: asks the owner for a point. Returns false if the owner does not save points. */
bool log_request_point(struct log_writer *writer);

/* head_and_checkpoint.c: these two read their file into the writer. A file that is absent or
 * damaged changes nothing. */
void log_head_read(struct log_writer *writer);
void log_checkpoint_read(struct log_writer *writer);
/* Records that everything up to `committed` is in the files. `lasts` has each list's last position,
 * or is NULL if nothing is being committed. */
int log_head_write(struct log_writer *writer, uint64_t committed,
                   const uint64_t lasts[LOG_SEGMENT_LISTS]);
/* Appends a head after which recovery reports that later events may be missing. */
void log_head_encode_for_backup(const struct log_writer *writer, struct buffer *out);
/* Writes the head as things stand, and syncs it. Blocks. */
int log_head_sync(struct log_writer *writer, bool closed);
/* True if the head that was read at the start marks the log as open just as this run would. */
bool log_head_stays_open(const struct log_writer *writer);
/* The runs of ids and the lost ranges, which both the checkpoint and a point hold. Decoding adds
 * them to those that are known. */
void log_ids_and_losses_encode(const struct log_shared *shared, struct buffer *out);
void log_ids_and_losses_decode(struct log_shared *shared, uint32_t version,
                               struct binary_reader *reader);
