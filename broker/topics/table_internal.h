/* What the files of the topic table share.
 *
 *   topic_table.c   opening, saving, and the background work
 *   observer.c      what each committed or evicted record does to the rows
 *   rows.c          loading and storing a row, and all that follows from a change to it
 *   hiding.c        deletions and max_events, and releasing the hidden records
 *   timers.c        finish_after and ttl
 *   idempotency.c   idempotency keys
 *   durable.c       the states and producers of durable streams
 *   forks.c         how many forks each durable stream has
 *   garbage.c       what merges and the log's compaction may drop
 *   rebuild.c       repair while running, and what is taken over from history format 1
 *   tenants/        what each tenant uses, and evicting for its budget
 *
 * A commit cannot fail. So when the index cannot be read or changed, the table marks itself broken
 * and ignores changes until it has been rebuilt from the log. */
#pragma once

#include "base/os/disk_task.h"
#include "base/util/binary_codec.h"
#include "base/util/clock_step.h"
#include "broker/topics/index_writer.h"
#include "broker/topics/tenants/tenants.h"
#include "broker/topics/topic_table.h"
#include "shm/topics/row_lookup.h"

enum table_state {
    TABLE_RECOVERING, /* at start-up, before the loop runs */
    TABLE_READY,
    TABLE_BROKEN,
    TABLE_REBUILDING,
};

/* The part of the table that the manifest stores, beside the summary and the hiding jobs. */
struct table_totals {
    uint64_t finish_timers;
    uint64_t latest_bytes[LOG_SEGMENT_LISTS]; /* of each topic's newest event and end */
    uint64_t clock_skew_ms;                   /* the sum of the wall clock's steps, modulo 2^64 */
    uint64_t uncertain_since_ms; /* wall time at which the summary's `uncertain` last grew */
    uint64_t old_marks_since_ms;
    uint64_t limits_hash;    /* of the max_events limits that have been applied to all topics */
    uint64_t healed_through; /* rows no longer count the damaged records up to here */
    struct tenant_totals tenants;
    uint64_t durable_streams;
};

struct hiding {
    struct list jobs;          /* in order of position */
    struct list wildcard_jobs; /* those among them that delete a wildcard */
    size_t bytes;
    /* How far the first job has got. */
    size_t selector_offset;
    struct buffer last_topic;
};

struct timers {
    struct buffer cursor; /* no entry of the queue is at or before this key */
    uint64_t next_ms;     /* on the steady clock; nothing is due before */
};

struct rebuild {
    uint64_t position;         /* the last one that has been applied */
    uint64_t released_through; /* the log has already been told the effects of records up to here */
    uint64_t not_before_ms;    /* monotonic */
    unsigned rereads_left;     /* of records that seem damaged */
};

struct topic_table {
    const struct config *config;
    struct log_writer *log;
    const struct log_shared *log_shared;
    struct topic_table_listener listener;
    record_observer *observe_record; /* or NULL */
    void *observer_context;
    enum table_state state;

    struct index_writer *writer;
    struct index_summary *summary;
    struct index_reader *index;
    struct topic_reader *reader; /* over `index` */
    /* For the log's compaction thread. */
    struct index_shared *compaction_mapping;
    struct index_reader *compaction_index;
    _Atomic bool compaction_found_damage;

    struct table_totals totals;
    struct clock_step_watch clock;
    struct hiding hiding;
    struct timers timers;
    struct rebuild rebuild;
    struct tenants tenants;
    /* Recovery started from an empty index. It replays even the records that eviction has passed in
     * a class that keeps events, and then has them evicted again. */
    bool is_starting_empty, has_earlier_losses;
    struct text old_timers; /* those that recovery has not reached yet */

    struct log_point *point; /* of the save that is under way */
    bool is_saved, has_save_failed, is_point_wanted;
    uint64_t unsaved_work;           /* what a restart would have to repeat; see table_note_work */
    uint64_t last_save_ms;           /* monotonic */
    uint64_t saved_tenant_evictions; /* the summary's count when the last save began */

    struct event *timer;
    struct disk_task task;
};

/* topic_table.c */

/* Has the background work run after this turn of the loop. */
void table_wake(struct topic_table *table);
/* Counts a record that was committed or evicted. */
void table_note_work(struct topic_table *table, const struct record *record);
/* Starts a new memtable if needed. Call it between records. */
void table_make_room(struct topic_table *table);
/* The wall clock without its steps, on which timers and idempotency keys run. */
uint64_t table_steady_ms(struct topic_table *table);
/* Converts a recent wall time. The result is not in the future. */
uint64_t table_steady_time_of(struct topic_table *table, uint64_t wall_ms);

/* True if changes are applied. */
static inline bool table_is_working(const struct topic_table *table)
{
    return table->state != TABLE_BROKEN;
}

static inline bool tenants_are_on(const struct topic_table *table)
{
    return table->totals.tenants.config_hash != 0;
}

static inline void summary_raise(_Atomic uint64_t *field, uint64_t value)
{
    if (atomic_load_explicit(field, memory_order_relaxed) < value)
        atomic_store_explicit(field, value, memory_order_release);
}

/* Takes `work` from a budget, which stops at 0. */
static inline void spend(size_t *budget, size_t work)
{
    *budget -= min_u64(*budget, work);
}

/* rows.c */

/* A topic's row, while it is being changed. */
struct topic {
    struct index_key key; /* its text is the topic */
    struct topic_row row;
    struct topic_row stored;
};

/* Breaks the table unless the result is INDEX_OK. */
bool table_check(struct topic_table *table, enum index_result result);
void table_set(struct topic_table *table, const struct index_key *key, struct text value);
/* Reads up to `limit` keys after *last, as index_reader_scan does. An empty prefix stands for all
 * topics. Makes room in *last for any key. Returns false if the index cannot be read just now. */
bool table_scan(struct topic_table *table, struct text prefix, struct buffer *last, size_t limit,
                struct buffer *batch, bool *is_last);

/* Loads the row as it is stored, or an empty one if it has been forgotten. */
bool topic_load_stored(struct topic_table *table, struct text name, struct topic *out);
/* Also applies a wildcard's deletion that has not reached the topic yet. */
bool topic_load(struct topic_table *table, struct text name, struct topic *out);
/* Stores the row if it has changed, and updates its wildcards, its timer and the totals. */
void topic_store(struct topic_table *table, struct topic *topic);
/* Lists a record under a topic or a wildcard, and under the wildcards above it. */
void table_list_record(struct topic_table *table, const struct index_key *topic,
                       struct text selector, const struct record *record);
void table_list_publisher_id(struct topic_table *table, const struct record *record);
/* Records a deletion in the wildcard's row, and in those above it. */
void wildcard_delete(struct topic_table *table, struct text selector, uint64_t position);

/* observer.c */

struct log_observer table_observer(struct topic_table *table);
void table_apply_commit(struct topic_table *table, const struct record *record);
void row_uncount_event(struct topic_row *row, uint64_t bytes);
/* Makes the row forget its newest event or its end, if that is at the evicted `position`. */
void row_note_evicted(struct topic_row *row, uint64_t position);
enum log_eviction table_apply_eviction(struct topic_table *table, const struct record *record,
                                       bool past_eviction);

/* hiding.c */

void hiding_init(struct hiding *hiding);
void hiding_clear(struct hiding *hiding);
void hiding_encode(const struct hiding *hiding, struct buffer *out);
/* False if the jobs are malformed, or memory runs out. */
bool hiding_decode(struct topic_table *table, struct binary_reader *reader);

void hiding_apply_deletion(struct topic_table *table, const struct record *record);
/* Deletes a topic on behalf of the wildcard deletion at `position`. */
void hiding_delete_covered(struct topic_table *table, struct topic *topic, uint64_t position);
/* Applies max_events after an event, and releases what the event has replaced. */
void hiding_after_event(struct topic_table *table, struct topic *topic);
/* Evicts the topic's entries up to the readable one at `position`, unless one before it is in a
 * class that keeps everything. Returns false if it must be called again. */
bool hiding_evict_through(struct topic_table *table, struct topic *topic, uint64_t position,
                          size_t *budget);
/* Has every topic checked against max_events, and for records that were lost to damage. */
void hiding_check_all(struct topic_table *table);
/* Does one slice of the jobs. Returns true if more is left. */
bool hiding_work(struct topic_table *table);
bool hiding_is_full(const struct hiding *hiding);
/* The position up to which every deletion is complete. */
uint64_t hiding_done_through(const struct topic_table *table);

/* timers.c */

/* Makes the queue agree with the row, which is about to be stored. */
void timers_update(struct topic_table *table, struct topic *topic);
/* Fires one slice of the due timers. Returns the milliseconds until it should be called again. */
uint64_t timers_work(struct topic_table *table);

/* idempotency.c */

struct hashed_key {
    char bytes[1 + 2 * sizeof(uint64_t)];
};

/* A key that stands for a text without revealing it. */
struct index_key table_hashed_key(struct topic_table *table, enum key_space space, struct text text,
                                  struct hashed_key *out);
void idempotency_add(struct topic_table *table, const struct record *record);
bool idempotency_has_expired(struct text value, uint64_t steady_ms);

/* durable.c */

/* Stores the state and the producer of a record that has settings, once the row has taken it in. */
void durable_apply_record(struct topic_table *table, struct topic *topic,
                          const struct record *record);
/* Releases what the changed row no longer needs: replaced settings, or a deleted stream's state. */
void durable_follow_row(struct topic_table *table, const struct topic *topic);
/* True if the stream of a stored producer is gone. Any thread may ask, with a reader of its own. */
bool durable_producer_is_void(struct index_reader *index, struct text value);

/* forks.c. Call these before the stream's view is replaced or removed. */

/* The stream gets this state. May change the timer in its row. */
void forks_follow_state(struct topic_table *table, struct topic *topic,
                        const struct durable_state *state);
void forks_follow_deletion(struct topic_table *table, struct text name);

/* garbage.c */

struct merge_filter *garbage_begin_merge(void *context, bool has_oldest);
void garbage_end_merge(void *context, struct merge_filter *base, bool succeeded);
enum log_need garbage_judge_record(void *context, const struct record *record, bool past_eviction);
/* Brings the summary up to date with the log and the clock. Call it outside a commit. */
void garbage_update_summary(struct topic_table *table);

/* rebuild.c */

void table_break(struct topic_table *table, const char *cause);
/* Does one slice of the repair. Returns the milliseconds until it should be called again. */
uint64_t rebuild_work(struct topic_table *table);
/* Applies the old timers that come before `position`. */
void rebuild_apply_old_timers(struct topic_table *table, uint64_t position);
/* Records what was lost before the first record that recovery replays. Acts only once. */
void rebuild_adopt_earlier_losses(struct topic_table *table);
