/* The types and functions that the files behind log_tail.h share.
 *
 *   log_tail.c        reads the log into the index, and wakes subscriptions
 *   subscription.c    opens and closes subscriptions, and decides where they start
 *   selector_match.c  finds the entries that a subscription selects
 *   replay_latest.c   finds which of those replay=latest keeps
 *   read_batch.c      turns the entries after a cursor into bytes
 *   gaps.c            finds and reports missed events */
#pragma once

#include "worker/history/log_tail.h"
#include "worker/history/partial_events.h"
#include "worker/history/position_merge.h"
#include "worker/history/topic_index.h"

enum subscription_state {
    SUBSCRIPTION_AWAKE, /* Its owner has been woken, and has yet to read all of its batches. */
    /* No unsent entry up to log_tail.position is for it, even if its cursor is older. */
    SUBSCRIPTION_ASLEEP,
    SUBSCRIPTION_PARKED, /* It cannot go on until the index or the log has caught up. */
};

/* One selector of a subscription, which holds a reference to that selector's key in the index. */
struct selector_ref {
    /* On the key's list from when the subscription sleeps until the key's next entry. */
    struct list waiting;
    struct index_key *key;
    struct subscription *subscription;
};

#define NOT_COUNTED UINT64_MAX

/* State that a subscription needs only while it is behind. It is freed when the subscription
 * catches up, which keeps idle subscriptions small. */
struct catch_up {
    struct subscription *subscription;

    struct list parked;
    /* On awaiting_index, a position. On awaiting_cluster, a monotonic time in ms. */
    uint64_t parked_until;
    char id[EVENT_ID_BYTES]; /* the client's cursor, while on awaiting_cluster */
    size_t id_length;

    struct partial_event *partial_event; /* the partly sent event, or NULL */
    size_t partial_progress;

    /* For replay=latest, the position at which the snapshot was taken. Otherwise 0. */
    uint64_t snapshot_position;
    /* With has_snapshot_list, every entry up to snapshot_position that is to be sent. */
    struct position_set snapshot_list;
    bool has_snapshot_list;

    /* After a gap has been reported, another retention class may still hold entries from before the
     * evicted ones. The log remembers only the latest eviction for each selector, so it cannot say
     * if those older entries are then evicted too. They are counted instead, and a drop in the
     * count is a new gap. */
    /* A gap has been reported for the evictions so far up to this position. */
    uint64_t gap_reported_through;
    /* How many entries remain between the cursor and gap_reported_through; or NOT_COUNTED. */
    uint64_t kept_before_gap;
    /* log_tail.evicted_count when that count was last known to be right */
    uint64_t counted_at;
};

struct subscription {
    /* Every entry up to here has been sent, was covered by a gap, or is not for this
     * subscription. */
    uint64_t cursor;
    uint64_t client_position; /* the position of the last id that the client has */
    struct catch_up *catch_up;
    const struct encoder *encoder;
    uint32_t owner;
    uint16_t selector_ref_count;
    uint8_t state;
    bool resumed : 1; /* the client gave a cursor */
    /* It has a deep wildcard, so the index also gives it entries that it does not select. */
    bool deep : 1;
    bool live : 1;           /* its replay is over */
    bool unknown_cursor : 1; /* a gap must be reported for an unknown cursor */
    /* It started at the end of the log, and has not been sent a topic's end since. */
    bool needs_topic_end : 1;
    struct selector_ref selector_refs[]; /* in the order of selectors_sort */
};

/* The effect of writing a run of consecutive entries, which is then applied to the subscription. */
struct run {
    uint64_t cursor;
    uint64_t client_position; /* 0 if nothing was written */
    uint32_t events;
    bool has_end;
    uint64_t first_time_us;
};

/* The last run that was written from a single key. New events wake all of a key's subscribers one
 * after another with the same cursor, so all but the first can copy these bytes. */
struct batch_cache {
    struct batch_cache_key {
        const struct index_key *key; /* NULL if the cache is empty */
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

    uint64_t position;      /* every entry up to here is indexed, or known to be lost */
    uint64_t unindexed;     /* an entry that memory was lacking to index; or 0 */
    uint64_t evicted_count; /* how many evicted entries have left the index */
    bool caught_up;         /* the last poll reached the end of the log */
    size_t sleeping_count;
    struct list awaiting_index; /* catch_ups that wait for `position` to advance */
    /* The catch_ups whose client's cursor is ahead of this node's log, oldest first. */
    struct list awaiting_cluster;

    struct topic_index index;
    struct partial_events partial_events;
    struct batch_cache batch_cache;
    struct position_merge merge; /* reused by every subscription */
    /* A ring of the latest evicted positions, indexed by evicted_count. */
    uint64_t recent_evictions[RECENT_EVICTIONS];
};

/* The state of one call of subscription_read_batch. */
struct batch_builder {
    struct log_tail *log_tail;
    struct subscription *subscription;
    struct buffer *out;
    size_t start, stop; /* the length of `out` at the start, and its limit */
    size_t work_left;   /* how many more entries it may skip or remove from the index */
    struct batch *result;
};

/* The result of one stage of building a batch. */
enum step {
    STEP_DONE,   /* this stage has nothing left to do */
    STEP_AGAIN,  /* things have changed: start over */
    STEP_FULL,   /* the batch is out of room, or has done its share of work */
    STEP_PARKED, /* the subscription has to wait, and will be woken */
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

/* log_tail.c */

/* Removes up to `budget` evicted entries from the index, and returns how many. This invalidates
 * log_tail.merge. */
size_t log_tail_remove_evicted(struct log_tail *log_tail, size_t budget);
/* Call this once a subscription has been sent everything up to log_tail.position. */
void log_tail_put_to_sleep(struct log_tail *log_tail, struct subscription *subscription);
/* Wakes the subscription when the index reaches `position`. Returns false if memory runs out. */
bool log_tail_park(struct log_tail *log_tail, struct subscription *subscription, uint64_t position);

/* subscription.c */

/* Returns the catch-up state, and creates it if there is none. Returns NULL if memory runs out. */
struct catch_up *subscription_begin_catch_up(struct subscription *subscription);
void subscription_end_catch_up(struct log_tail *log_tail, struct subscription *subscription);
/* Formats the id of the cursor, which the caller must pass on to the client. */
struct text subscription_give_id(struct log_tail *log_tail, struct subscription *subscription,
                                 char id[EVENT_ID_BYTES]);

/* selector_match.c */

/* Sorts selector_refs for selectors_cover. Call it before any of them is on a list. */
void selectors_sort(struct subscription *subscription);
bool selectors_cover(const struct subscription *subscription, struct text topic);
/* The first of the LF-joined `topics` that the subscription selects; absent if there is none. */
struct text selectors_first_topic(const struct subscription *subscription, struct text topics);
bool selectors_are_finished(const struct subscription *subscription);
/* Starts log_tail.merge on the entries after `after` in the subscription's keys. If only one key
 * has such entries, it returns that key, and otherwise NULL. */
const struct index_key *selectors_merge(struct log_tail *log_tail,
                                        const struct subscription *subscription, uint64_t after);
/* As selectors_merge, starting from the cursor. While the subscription has a snapshot list, it uses
 * that list alone. */
const struct index_key *selectors_merge_pending(struct log_tail *log_tail,
                                                const struct subscription *subscription);

/* replay_latest.c */

/* Sets the subscription up to send the latest event of each topic or, with `ends_only`, just the
 * ends of finished topics. Returns false if memory runs out. */
bool replay_latest_start(struct log_tail *log_tail, struct subscription *subscription,
                         bool ends_only);
/* True if the entry belongs to the snapshot. It is for entries up to snapshot_position, when the
 * subscription has no snapshot list. */
bool replay_latest_keeps(const struct log_tail *log_tail, const struct subscription *subscription,
                         const struct log_entry *entry);
void replay_latest_drop_evicted(struct log_tail *log_tail, struct subscription *subscription);

/* gaps.c */

/* Reports a gap if the client's cursor is unknown, or if entries after the cursor were evicted. */
enum step gap_check(struct batch_builder *builder);
/* Reports a gap, and moves the cursor to just before the next entry. Returns STEP_AGAIN, or
 * STEP_FULL if there is no room. */
enum step gap_report(struct batch_builder *builder, bool certain);
/* Removes evicted entries from the index. Returns STEP_DONE if there were none, and otherwise
 * STEP_AGAIN or STEP_FULL. */
enum step gap_remove_evicted(struct batch_builder *builder);
