/* What the files behind worker/history/log_tail.h share.
 *
 *   feed.c               follows the log, and wakes subscriptions
 *   feed_subscription.c  opens and closes them; where they start; heartbeats
 *   feed_selection.c     which entries a subscription's selectors pick
 *   feed_latest.c        which of those replay=latest keeps
 *   feed_fill.c          turns a cursor into bytes
 *   feed_gap.c           finds and tells what was lost */
#pragma once

#include "worker/history/log_tail.h"
#include "worker/history/partial_events.h"
#include "worker/history/position_merge.h"
#include "worker/history/topic_index.h"

enum subscription_state {
    SUBSCRIPTION_AWAKE,  /* its owner owes it a fill */
    SUBSCRIPTION_ASLEEP, /* nothing up to feed.position is for it, whatever its cursor says */
    SUBSCRIPTION_PARKED, /* it has work, but must wait for the index or the log to catch up */
};

/* One selector of a subscription. */
struct selector_ref {
    struct list waiting; /* on its key's list from falling asleep until the key's next entry */
    struct index_key *key;
    struct subscription *subscription;
};

#define NOT_COUNTED UINT64_MAX

/* What a subscription needs only now and then. It is freed when the subscription catches up. */
struct catch_up {
    struct subscription *subscription;

    struct list parked;
    uint64_t parked_until;   /* on feed.behind: a position. On feed.ahead: a time, in ms */
    char id[EVENT_ID_BYTES]; /* the client's cursor, while on feed.ahead */
    size_t id_length;

    struct partial_event *partial_event; /* the event in progress, or NULL */
    size_t partial_progress;

    uint64_t snapshot_position; /* replay=latest: the position of the snapshot; otherwise 0 */
    struct position_set snapshot_list; /* with `picked`: all that is to be sent up to the horizon */
    bool has_snapshot_list;

    /* Another class may retain entries from before a loss that has been told. The log cannot say
     * if those go too, since it remembers only a selector's greatest loss. So they are counted. */
    uint64_t
        gap_reported_through; /* losses up to here need no telling, so far as they had happened */
    uint64_t kept_before_gap; /* entries between the cursor and `excused`; or NOT_COUNTED */
    uint64_t counted_at;      /* feed.forgotten when that count was last known to hold */
};

struct subscription {
    uint64_t cursor;          /* all up to here has been sent, told as lost, or was not for it */
    uint64_t client_position; /* the position of the last id that the client has */
    struct catch_up *catch_up;
    const struct encoder *encoder;
    uint32_t owner;
    uint16_t selector_ref_count;
    uint8_t state;
    bool resumed : 1;         /* the client gave a cursor */
    bool deep : 1;            /* its keys list entries that are not for it */
    bool live : 1;            /* it has no replay left */
    bool unknown_cursor : 1;  /* a gap is owed for that */
    bool needs_topic_end : 1; /* it skipped to the present, and has had no broker.end since */
    struct selector_ref selector_refs[]; /* in the order of selectors_sort */
};

/* What a run of events did to a subscription. */
struct run {
    uint64_t cursor;
    uint64_t client_position; /* 0 if nothing was written */
    uint32_t events;
    bool has_end;
    uint64_t first_time_us;
};

/* The last run written from one key. A burst wakes its subscribers in a row, at one cursor. */
struct batch_cache {
    struct batch_cache_key {
        const struct index_key *key; /* NULL: nothing is remembered */
        uint64_t after, until, evicted_count;
        bool (*event)(const struct encoder *, const struct encoder_event *, struct buffer *);
        bool sends_topic_ends;
    } cache_key;
    struct run run;
    bool complete; /* it reached `until` */
    struct buffer bytes;
};

#define RECENT_EVICTIONS 4096

struct log_tail {
    struct log_reader *reader;
    log_tail_wake *wake;
    void *context;

    uint64_t position;      /* all up to here is indexed, or known to be lost */
    uint64_t unindexed;     /* an entry that was read when memory ran out; or 0 */
    uint64_t evicted_count; /* how many evicted entries have left the index */
    bool caught_up;         /* the last poll reached the end of the log */
    size_t sleeping_count;
    struct list awaiting_index; /* detours that wait for `position` */
    struct list
        awaiting_cluster; /* detours whose client's cursor is ahead of the log, oldest first */

    struct topic_index index;
    struct partial_events partial_events;
    struct batch_cache batch_cache;
    struct position_merge merge;                 /* scratch */
    uint64_t recent_evictions[RECENT_EVICTIONS]; /* a ring of positions, under `forgotten` */
};

/* One call of subscription_read_batch. */
struct batch_builder {
    struct log_tail *log_tail;
    struct subscription *subscription;
    struct buffer *out;
    size_t start, stop; /* lengths of `out`: at the call, and at most */
    size_t work_left;   /* entries that it may still skip or forget */
    struct batch *result;
};

enum step {
    STEP_DONE,   /* this stage has nothing left to do */
    STEP_AGAIN,  /* things have changed: start over */
    STEP_FULL,   /* out of room or effort */
    STEP_PARKED, /* a wake will come */
    STEP_FAILED,
};

static inline size_t batch_room(const struct batch_builder *builder)
{
    return builder->stop - builder->out->length;
}

static inline bool subscription_has_snapshot_list(const struct subscription *subscription)
{
    return subscription->catch_up && subscription->catch_up->has_snapshot_list;
}

/* feed.c */

/* Takes up to `budget` evicted entries out of the index, and says how many. Voids any merge. */
size_t log_tail_remove_evicted(struct log_tail *log_tail, size_t budget);
/* For a subscription that has been sent everything up to feed.position. */
void log_tail_put_to_sleep(struct log_tail *log_tail, struct subscription *subscription);
/* Wakes it when the index reaches `position`. False without memory. */
bool log_tail_park(struct log_tail *log_tail, struct subscription *subscription, uint64_t position);

/* feed_subscription.c */

/* Makes one if there is none. NULL without memory. */
struct catch_up *subscription_begin_catch_up(struct subscription *subscription);
void subscription_end_catch_up(struct log_tail *log_tail, struct subscription *subscription);
/* Formats the id of the cursor, which the caller must pass on to the client. */
struct text subscription_give_id(struct log_tail *log_tail, struct subscription *subscription,
                                 char id[EVENT_ID_BYTES]);

/* feed_selection.c */

/* Orders the holds for selectors_cover, before any of them is on a list. */
void selectors_sort(struct subscription *subscription);
bool selectors_cover(const struct subscription *subscription, struct text topic);
/* The first of `topics` that it covers; absent if none. */
struct text selectors_first_topic(const struct subscription *subscription, struct text topics);
bool selectors_are_finished(const struct subscription *subscription);
/* Starts feed.merge on what its keys list after `after`. Returns the key that lists all of that,
 * if just one has any. */
const struct index_key *selectors_merge(struct log_tail *log_tail,
                                        const struct subscription *subscription, uint64_t after);
/* As selectors_merge, from the cursor; but on the picks alone while there are such. */
const struct index_key *selectors_merge_pending(struct log_tail *log_tail,
                                                const struct subscription *subscription);

/* feed_latest.c */

/* Sets the cursor before the latest event of each topic, or only before the ends of finished
 * ones. False without memory. */
bool replay_latest_start(struct log_tail *log_tail, struct subscription *subscription,
                         bool ends_only);
/* For an entry up to the horizon of a subscription without picks. */
bool replay_latest_keeps(const struct log_tail *log_tail, const struct subscription *subscription,
                         const struct log_entry *entry);
void replay_latest_drop_evicted(struct log_tail *log_tail, struct subscription *subscription);

/* feed_gap.c */

/* Tells of an unknown cursor, and of evictions after the cursor. */
enum step gap_check(struct batch_builder *builder);
/* Tells of a loss, and moves the cursor up to the next entry: STEP_AGAIN, or STEP_FULL. */
enum step gap_report(struct batch_builder *builder, bool certain);
/* Brings the index up to date with eviction: STEP_DONE if it was, else STEP_AGAIN or STEP_FULL. */
enum step gap_remove_evicted(struct batch_builder *builder);
