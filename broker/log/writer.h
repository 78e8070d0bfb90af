/* The only writer of the event log. It has no event loop and no thread. It writes to the page
 * cache, and leaves slow disk work to its owner, as lists of files to sync or delete.
 *
 * A record goes through three steps. It is appended to a batch in memory, the batch is written to
 * the segment files, and then it is committed, which makes it visible to readers. While one batch
 * is written but not yet committed, records may be appended to the next.
 *
 * Functions that return an int return 0 or an errno value. After any failure, call
 * log_writer_roll_back. */
#pragma once

#include "base/config/config.h"
#include "shm/log/reader.h"
#include "shm/log/shared_state.h"

struct eviction_marks;
struct log_writer;

/* What the owner decides about a record that eviction has reached. */
enum log_eviction {
    LOG_EVICTED,         /* it is gone, and its bytes stop counting against the budget */
    LOG_KEPT,            /* it stays, and counts until log_writer_release */
    LOG_RELEASED_BEFORE, /* log_writer_release has been called for it, or it was evicted before */
    LOG_EVICT_LATER,     /* the owner cannot decide now; the log asks again shortly */
};

/* What the owner does about a segment list that is over its max_bytes. */
enum log_room {
    LOG_ROOM_EVICT_OLDEST, /* nothing: the log evicts its oldest record */
    LOG_ROOM_WORKED,       /* it may have released other records; the log asks again if need be */
    LOG_ROOM_LATER,        /* it cannot decide now; the log asks again shortly */
};

/* What the owner decides about a record that compaction is about to copy. */
enum log_need {
    LOG_NEEDED,
    LOG_UNNEEDED,     /* only for a record that was evicted or released, or an outdated touch */
    LOG_NEED_UNKNOWN, /* the compaction is given up, and tried again later */
};

/* Lets the owner follow the log's content. Each record is first `added`. Then it is either
 * `withdrawn` by a roll-back, or `committed` and eventually evicted or released. Recovery reports
 * the records that it finds through the same calls. Any of them may be NULL. */
struct log_observer {
    void *context;
    bool (*added)(void *context, const struct record *record); /* false: out of memory */
    void (*withdrawn)(void *context, const struct record *record);
    /* Called before readers can see the record. It may call log_writer_read and log_writer_release
     * for this record and earlier ones. */
    void (*committed)(void *context, const struct record *record);
    /* Called before the list's evicted_through moves, and never in a list with KEEP_ALL. When a
     * list changes from KEEP_LATEST to KEEP_RECENT, it is called once more for the records that
     * eviction had passed and that are still in the files. */
    enum log_eviction (*evict)(void *context, const struct record *record);
    /* Called before `evict` if the record would be evicted only for its room. Adds the cost of what
     * it does to *work, in evictions of a small record. */
    enum log_room (*make_room)(void *context, const struct record *oldest, size_t *work);

    /* Called on the compaction thread, for events, ends, touches and settings. */
    enum log_need (*is_needed)(void *context, const struct record *record, bool past_eviction);
    /* The position up to which every deletion has had its records released. */
    uint64_t (*released_through)(void *context);
    /* Asks the owner to save its state soon, with a new point (point.h). Until then the log neither
     * removes evicted segments nor replaces compacted ones. */
    void (*point_wanted)(void *context);
};

/* Creates and locks history.dir and checks its format version, without changing any file in it.
 * Borrows the config until the next log_writer_configure. */
struct log_writer *log_writer_open(const struct config *config, struct error *error);
/* Rebuilds the writer's state from the files. Call this once, before any function but the two that
 * return descriptors. Blocks. */
bool log_writer_recover(struct log_writer *writer, const struct log_observer *observer,
                        struct error *error);
void log_writer_configure(struct log_writer *writer, const struct config *config);
/* Syncs what is committed, and records that the log was closed cleanly. Blocks. */
int log_writer_finish(struct log_writer *writer);
/* For an upgrade, instead of log_writer_finish: brings the files up to date, but syncs nothing. The
 * next writer recovers as after a crash, and syncs them. If this returns false, call
 * log_writer_finish after all. */
bool log_writer_leave_open(struct log_writer *writer);
/* Call this after recovery if the previous writer's log_writer_leave_open returned true. The first
 * write then does not have to sync the head file. */
void log_writer_take_over(struct log_writer *writer);
/* Frees the writer. Without log_writer_finish, the files are left as a crash would leave them. */
void log_writer_close(struct log_writer *writer);

/* The reader behind log_writer_read. It may block. */
struct log_reader *log_writer_reader(const struct log_writer *writer);

/* The descriptors for log_reader_open. The folder's descriptor does not hold the lock. */
int log_writer_descriptor(const struct log_writer *writer);
int log_writer_folder(const struct log_writer *writer);
const struct log_shared *log_writer_shared(const struct log_writer *writer);
/* NULL once a point has been saved or resumed from. */
const struct eviction_marks *log_writer_marks(const struct log_writer *writer);
/* Tells readers that this log has committed everything that the cluster had at the monotonic time
 * `at_ms`. */
void log_writer_note_complete(struct log_writer *writer, uint64_t at_ms);
/* Tells readers whether this log may lack kept events that the cluster has. */
void log_writer_note_lack(struct log_writer *writer, bool lacks_kept_events);

/* Takes the kind, time, topics and options from *record, and fills in its position. If the id's
 * epoch is 0, it fills in the id too. For an event or an end, `name` and `data` are encoded as SSE
 * and stored in the record. */
int log_writer_append(struct log_writer *writer, struct record *record, struct text name,
                      struct text data);
/* The size of the batch that is being appended to. */
size_t log_writer_batch_bytes(const struct log_writer *writer);
/* Returns the id of a position. The position must be committed, or have been appended without an id
 * of its own. */
struct event_id log_writer_id(const struct log_writer *writer, uint64_t position);

int log_writer_write(struct log_writer *writer);
int log_writer_commit(struct log_writer *writer);
/* Discards every record that is not committed. */
void log_writer_roll_back(struct log_writer *writer);

/* Evicts records that exceed their class's age or size limit, up to about `budget` records for each
 * segment list. Returns true if anything changed. */
bool log_writer_evict(struct log_writer *writer, uint64_t now_us, size_t budget);
/* The wall time at which log_writer_evict next has work to do, or UINT64_MAX for never. */
uint64_t log_writer_eviction_due_us(const struct log_writer *writer);
/* True if the clock has been set back behind a record. log_writer_evict must then be called. */
bool log_writer_is_ahead_of(const struct log_writer *writer, uint64_t now_us);
/* Stops counting a hidden record, or one that was kept, against its list's budget. Call this at
 * most once for a record, and not for one that was evicted. Only the record's position, list_index,
 * kind and length are used. Compaction frees its space later. */
void log_writer_release(struct log_writer *writer, const struct record *record);
/* Reads an entry as log_reader_read does, but waits for the disk. Its pointers are valid until the
 * next call. */
enum log_step log_writer_read(struct log_writer *writer, uint64_t position, struct log_entry *out);

/* While paused, no compaction starts, and one that has not replaced its files yet is given up.
 * Returns true once none is under way. */
bool log_writer_pause_compaction(struct log_writer *writer, bool is_paused);

/* The segment list that an event on these topics is written to. */
uint8_t log_writer_list_for(const struct log_writer *writer, struct text topics);
/* The limits of a list. The list of a class that is no longer configured keeps its last ones. */
struct log_limits {
    uint64_t max_bytes, max_age_ms;
    enum config_keep keep;
};
struct log_limits log_writer_limits(const struct log_writer *writer, unsigned list_index);
/* The bytes that count against a list's budget. */
uint64_t log_writer_live_bytes(const struct log_writer *writer, unsigned list_index);
/* How long an event on this topic is kept. */
uint64_t log_writer_max_age_ms(const struct log_writer *writer, struct text topic);

/* These append file names to `names`, for log_files_sync and log_files_delete. Each change is
 * handed out only once. */
void log_writer_take_unsynced(struct log_writer *writer, bool with_head, struct buffer *names);
void log_writer_take_files_to_delete(struct log_writer *writer, struct buffer *names);
/* Call this with the names of a sync that failed. The kernel may have dropped the writes, so those
 * segments are copied to new files, and what cannot be read any more is recorded as lost. */
void log_writer_sync_failed(struct log_writer *writer, struct text names);
/* Has the segments that cover a position checked for damage. See log_reader_take_suspect. */
void log_writer_suspect(struct log_writer *writer, uint64_t position);
/* Records a position that cannot be read as lost, so that subscribers get a gap for it. */
void log_writer_give_up(struct log_writer *writer, uint64_t position);

/* A number that grows whenever there is new state that only a checkpoint would preserve across a
 * crash. */
uint64_t log_writer_checkpoint_version(const struct log_writer *writer);
/* Appends the content for a new LOG_CHECKPOINT_FILE. */
void log_writer_checkpoint(const struct log_writer *writer, struct buffer *content);

struct log_usage {
    uint64_t events, bytes;
    uint64_t events_ever; /* recovered or committed since the log was opened */
    uint64_t oldest_us;   /* wall time; 0 if the log is empty */
};

struct log_usage log_writer_usage(const struct log_writer *writer);
