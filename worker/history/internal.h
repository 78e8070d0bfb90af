/* The types and functions that the files behind log_tail.h share.
 *
 *   log_tail.c        follows the log, and wakes subscriptions
 *   subscription.c    opens and closes subscriptions, and writes openings and heartbeats
 *   start_position.c  decides where a subscription starts
 *   read_batch.c      the steps that build one batch
 *   send_entries.c    decides which entries are sent, and turns them into bytes
 *   newest_events.c   finds each topic's newest event, for replay=latest and conflation
 *   gaps.c            finds and reports missed events
 *   deletions.c       reports deletions
 *   topic_states.c    says whether topics are finished, or known at all */
#pragma once

#include "shm/log/shared_state.h"
#include "shm/streams/stream_id.h"
#include "shm/topics/selection.h"
#include "worker/history/log_tail.h"
#include "worker/history/partial_events.h"
#include "worker/history/selector_keys.h"

enum subscription_state {
    SUBSCRIPTION_AWAKE, /* Its owner has been woken, and has yet to read all of its batches. */
    /* No unsent entry up to log_tail.woken_through is for it, even if its cursor is older. */
    SUBSCRIPTION_ASLEEP,
    SUBSCRIPTION_PARKED, /* It waits on one of the log tail's lists of catch_ups. */
};

/* A subscription's reference to a key. */
struct key_ref {
    /* On the key's list from when the subscription sleeps until the key's next entry. */
    struct list waiting;
    struct selector_key *key;
    struct subscription *subscription;
};

/* Nearly every subscription has no grants or read_grants_all, and stores no pointer for them. */
enum grants_kind {
    GRANTS_NONE,
    GRANTS_ALL,
    GRANTS_OWN, /* the pointer follows the last of the subscription's `refs` */
};

#define SUBSCRIPTION_OWNER_BITS 30

struct subscription {
    /* Every entry up to here has been sent, is covered by a gap that was sent or is pending, or is
     * not for this subscription. */
    uint64_t cursor;
    uint64_t client_position; /* the position of the last id that the client has */
    struct catch_up *catch_up;
    const struct encoder *encoder;
    unsigned owner : SUBSCRIPTION_OWNER_BITS;
    unsigned grants_kind : 2;
    unsigned selector_count : 10;
    unsigned ref_count : 14;
    unsigned state : 2;
    bool has_deep_wildcard : 1;
    bool conflates : 1;
    bool reports_deletions : 1;
    bool live : 1;   /* its replay is over */
    bool behind : 1; /* it resumed, or its client was too slow, and it has not slept since */
    /* It started at the end of the log, and has not been sent a topic's end since. */
    bool needs_topic_end : 1;
    /* The selectors, in the order of selection_sort, and then the patterns. With reports_deletions,
     * a KEY_DELETION for each wildcard above each of them follows. */
    struct key_ref refs[];
};

static inline struct read_grants *subscription_grants(const struct subscription *subscription)
{
    if (subscription->grants_kind != GRANTS_OWN)
        return subscription->grants_kind == GRANTS_ALL ? read_grants_all() : NULL;
    const void *after_refs = &subscription->refs[subscription->ref_count];
    return *(struct read_grants *const *)after_refs;
}

/* The stages before the first event, in order. A subscription skips those that it does not need. */
enum stage {
    STAGE_SENDING,    /* the start is known */
    STAGE_LOSSES,     /* note what had been lost before it opened */
    STAGE_COMPLETE,   /* for caught_up: look for topics whose newest event was evicted */
    STAGE_COUNT_BACK, /* for REPLAY_LAST: count events backwards from the end */
    STAGE_NEWEST,     /* for REPLAY_LATEST: wait for the first of the newest events */
};

enum newest_mode {
    NEWEST_FILTER, /* walk every entry, and leave out those that have been superseded */
    NEWEST_SCAN,   /* `positions` is being filled from the topics' rows */
    NEWEST_SORT,
    NEWEST_LIST, /* `positions` is sorted, and has every entry up to listed_through */
};

/* One round of sending only the newest event, and the end, of each topic. See newest_events.c. */
struct newest_events {
    uint64_t through; /* "newest" means as of this position; the round lasts until the cursor */
    enum newest_mode mode;
    bool ends_only;
    uint64_t *positions;
    size_t count, capacity;
    size_t next; /* while sorting, the size of the heap; afterwards, the next position's index */
    uint64_t listed_through;
    size_t selector;     /* the index of the selector that is being scanned */
    struct buffer after; /* the last topic that was scanned */
    struct list link;    /* on log_tail.newest_lists while `positions` is allocated */
    uint64_t used_ms;
};

/* What a subscription knows about its losses. See gaps.c. */
struct gap_state {
    bool is_pending;  /* a gap must be written before anything else that has an id */
    bool was_written; /* at least one gap has been written */
    enum gap_kind kind;
    uint64_t covered;            /* a gap has been noted for every loss up to here */
    uint64_t lost_ranges_passed; /* lost ranges up to here need no further gap */
    struct topic_loss ignored;   /* losses that do not count, because they preceded a replay */

    /* When the last gap was written: the committed position, and each list's evicted_through. */
    uint64_t written_at;
    uint64_t evicted_then[LOG_SEGMENT_LISTS];
    uint64_t tenant_evictions_then; /* the count of evictions for tenants */

    /* For skipping ahead of eviction. */
    uint64_t skipped_through;             /* entries of skipped_list up to here are left out */
    uint8_t skipped_list, last_sent_list; /* segment lists */
    uint8_t overtaken_count;              /* how often eviction has passed the cursor */
    bool has_sent_since;                  /* an entry has been sent since the last gap */
};

/* State that a subscription needs only while it is behind. It is freed when the subscription
 * catches up, which keeps idle subscriptions small. */
struct catch_up {
    struct subscription *subscription;
    struct list parked;
    uint64_t opened_ms, opened_wall_us;
    char cursor_id[EVENT_ID_BYTES]; /* the client's cursor, while it is ahead of the log */
    uint8_t cursor_id_length;

    enum stage stage;
    enum replay replay;
    bool is_replay;          /* the client gave no usable cursor, and asked for stored events */
    uint64_t start;          /* the committed position when it opened; its replay ends here */
    uint64_t start_trimmed;  /* the last event that max_events had hidden by then */
    uint64_t events_to_find; /* in STAGE_COUNT_BACK */
    uint64_t counted_after;  /* in STAGE_COUNT_BACK, the entries after this have been counted */
    uint64_t oldest_counted; /* in STAGE_COUNT_BACK, the oldest readable entry among those */

    bool opening_is_due, caught_up_is_due;
    bool is_incomplete; /* a selected topic's newest event has been evicted */
    char stream_id[STREAM_ID_BYTES];
    uint64_t retry_ms;

    struct gap_state gap;
    struct newest_events newest;

    struct partial_event *partial_event; /* the partly sent event, or NULL */
    size_t partial_progress;
    size_t partial_topic_offset, partial_topic_length; /* its selected topic, within its topics */
    size_t deletions_written; /* how many of the notices for the next position have been written */
};

/* The last entries that were written for a live subscription with one active key. New events wake
 * all of a key's subscribers one after another with the same cursor, so all but the first can copy
 * these bytes. */
struct batch_cache {
    struct batch_cache_key {
        const struct selector_key *key; /* NULL if the cache is empty */
        uint64_t after, until, last_deletion;
        bool (*event)(const struct encoder *, const struct encoder_event *, struct buffer *);
        bool sends_topic_ends, needs_public_mark;
    } cache_key;
    uint64_t cursor, client_position, first_time_us, behind;
    uint32_t events;
    bool has_end, is_full;
    struct buffer bytes;
};

struct log_tail {
    struct log_reader *log;
    struct topic_reader *topics;
    log_tail_wake *wake;
    void *context;
    uint64_t now_ms; /* of the last tick */
    enum log_tail_progress progress;

    uint64_t position;       /* the keys know of every entry up to here; nothing later is sent */
    uint64_t woken_through;  /* every subscription with an entry up to here has been woken */
    uint64_t unseen_through; /* entries up to here may have been gone before the tail read them */
    uint64_t last_entry, previous_entry, last_entry_time_us; /* of the last two that it read */
    struct selector_keys keys;

    /* Pending wake-ups. The tail does not advance until these lists are empty. */
    struct list refs_to_wake;   /* of key_refs */
    struct list keys_to_wake;   /* of selector_keys */
    struct list ready;          /* of catch_ups */
    struct list cursors_to_try; /* of catch_ups, taken from awaiting_cursor */

    /* Parked catch_ups, oldest first. */
    struct list awaiting_tail;    /* `position` must advance */
    struct list awaiting_disk;    /* a read must be tried again */
    struct list awaiting_cursor;  /* the client's cursor is ahead of this node's log */
    struct list awaiting_backlog; /* this node is still reading events from before they opened */
    size_t awaiting_disk_count;   /* since the last retry */

    struct list newest_lists; /* of newest_events, the least recently used first */
    size_t newest_list_bytes;
    struct partial_events partial_events;
    struct batch_cache batch_cache;
    /* The last record of a durable stream that was turned into an ordinary event. */
    uint64_t converted_position;
    struct buffer converted;

    /* Scratch space, which every subscription uses in turn. */
    struct text selectors[SELECTORS_MAX];
    const struct topic_pattern *patterns[SELECTORS_MAX];
    uint64_t positions[SELECTION_PAGE_POSITIONS];
    struct buffer scan_after;
};

/* The state of one call of subscription_read_batch. */
struct batch_builder {
    struct log_tail *log_tail;
    struct subscription *subscription;
    struct selection selection; /* the selectors that may have something after the cursor */
    const struct selector_key *only_key; /* the key of that selector, if there is exactly one */
    size_t matching_cost;                /* of trying the selection's patterns on one entry */
    uint64_t last_selected;              /* the selection has no entry after this one */
    struct buffer *out;
    size_t start, stop; /* the length of `out` at the start, and its limit */
    size_t work_limit;
    uint64_t first_time_us; /* of the first event written */
    bool has_end;           /* a topic's end was written */
    bool is_shareable;      /* it has passed nothing that subscribers treat differently */
    struct batch *result;
};

/* The result of one step of building a batch. */
enum step {
    STEP_DONE,          /* this step has nothing left to do */
    STEP_AGAIN,         /* things have changed: start over */
    STEP_FULL,          /* the batch is out of room, or has done its share of work */
    STEP_WAIT_FOR_TAIL, /* it needs entries that the log tail has not reached */
    STEP_WAIT_FOR_DISK,
    STEP_STOPPED, /* the encoder's `stops` or `needs_whole_topics` applies */
    STEP_FAILED,
};

static inline size_t batch_room(const struct batch_builder *builder)
{
    return builder->stop - min_u64(builder->out->length, builder->stop);
}

static inline void batch_charge(struct batch_builder *builder, size_t work)
{
    builder->result->work += work;
}

static inline bool batch_is_out_of_work(const struct batch_builder *builder)
{
    return builder->result->work >= builder->work_limit;
}

/* Charges for a read of the topic index, and turns its result into a step. A damaged index is
 * waited for too, because the master rebuilds it. */
static inline enum step batch_lookup(struct batch_builder *builder, size_t work,
                                     enum index_result result)
{
    batch_charge(builder, work);
    return result == INDEX_OK ? STEP_DONE : STEP_WAIT_FOR_DISK;
}

static inline enum step batch_read_row(struct batch_builder *builder, struct text selector,
                                       struct topic_row *row)
{
    return batch_lookup(builder, 1, topic_reader_row(builder->log_tail->topics, selector, row));
}

/* log_tail.c */

/* Call this once a subscription has been sent everything up to log_tail.position. */
void log_tail_put_to_sleep(struct log_tail *log_tail, struct subscription *subscription);
/* The subscription must have a catch_up. */
void log_tail_park(struct subscription *subscription, struct list *list);

/* subscription.c */

/* Returns the catch-up state, and creates it if there is none. Returns NULL if memory runs out. */
struct catch_up *subscription_begin_catch_up(struct subscription *subscription);
void subscription_end_catch_up(struct log_tail *log_tail, struct subscription *subscription);
/* Formats the id of the cursor, which the caller must pass on to the client. */
struct text subscription_give_id(struct log_tail *log_tail, struct subscription *subscription,
                                 char id[EVENT_ID_BYTES]);
/* Writes the opening if it is still due. It has an id only if the start is known. */
void subscription_write_opening_if_due(struct log_tail *log_tail, struct subscription *subscription,
                                       struct buffer *out);
/* Sets the builder's selection: all of the selectors, or those that have entries after the cursor.
 */
void subscription_select(struct batch_builder *builder, bool all);

/* start_position.c */

/* Sets up a new subscription's start. Returns false if memory runs out. */
bool start_position_begin(struct log_tail *log_tail, struct subscription *subscription,
                          const struct subscribe_options *options, uint64_t now_ms);
/* Looks again for a cursor that was ahead of the log. Returns false if it must go on waiting. */
bool start_position_try_cursor(struct log_tail *log_tail, struct catch_up *catch_up);
/* Works on the current stage. Returns STEP_DONE once that is STAGE_SENDING. */
enum step start_position_continue(struct batch_builder *builder);
/* Goes back to send the ends of the finished topics. The subscription must have a catch_up. */
void start_position_rewind_to_ends(struct log_tail *log_tail, struct subscription *subscription);

/* send_entries.c */

/* Sends the wanted entries among the page's positions, and moves the cursor to its `resume`. */
enum step send_entries(struct batch_builder *builder, const struct position_page *page);
enum step send_rest_of_partial_event(struct batch_builder *builder);

/* newest_events.c */

/* Marks a position in a page whose entry has a successor, so that its loss needs no gap. */
#define POSITION_SUPERSEDED (UINT64_C(1) << 63)

static inline bool newest_is_active(const struct subscription *subscription)
{
    return subscription->catch_up && subscription->cursor < subscription->catch_up->newest.through;
}

static inline bool newest_is_listed(const struct subscription *subscription)
{
    return newest_is_active(subscription) && subscription->catch_up->newest.mode != NEWEST_FILTER;
}

/* A replay that was asked for is sent as it is. */
static inline bool newest_would_conflate(const struct subscription *subscription)
{
    const struct catch_up *catch_up = subscription->catch_up;
    return subscription->conflates &&
           !(catch_up && catch_up->is_replay && subscription->cursor < catch_up->start);
}

/* Starts a round, and frees the one before. With `through` 0, it only frees. */
void newest_begin(struct log_tail *log_tail, struct newest_events *newest, uint64_t through,
                  enum newest_mode mode);
/* Starts a round for a conflating subscription that has fallen behind. */
enum step newest_begin_conflating(struct batch_builder *builder);
/* Scans and sorts as far as the budget allows. STEP_DONE means that newest_page may be called. */
enum step newest_prepare(struct batch_builder *builder);
/* The listed positions after the cursor, up to `until`. */
void newest_page(struct batch_builder *builder, uint64_t until, struct position_page *page);
/* For NEWEST_FILTER: whether the entry is an end, or the newest event of a selected topic. */
enum step newest_keeps(struct batch_builder *builder, const struct log_entry *entry, bool *keeps);
/* For STAGE_COMPLETE: scans the topics only to set is_incomplete. */
enum step newest_check_complete(struct batch_builder *builder);

/* gaps.c */

/* Makes a gap pending, which covers every loss up to `through`. */
enum step gap_note(struct batch_builder *builder, enum gap_kind kind, uint64_t through);
/* Notes a gap if entries after the cursor were lost. Up to `gone_through`, deleted and trimmed
 * entries may have left the log or the index, so the topics' rows decide for those too. */
enum step gap_check(struct batch_builder *builder, uint64_t gone_through);
/* As gap_check, for positions that an earlier gap covers and whose entries may be gone. */
enum step gap_check_covered(struct batch_builder *builder, uint64_t first, uint64_t last);
/* As gap_check, but only for uncertain losses. It is for a list of newest events, whose scan finds
 * the certain ones. */
enum step gap_check_uncertain(struct batch_builder *builder);
/* Notes a gap for an evicted entry that the log still holds, unless an earlier gap covers it. */
enum step gap_note_evicted(struct batch_builder *builder, const struct log_entry *entry);
/* The same for an entry that was hidden by the deletion at this position. */
enum step gap_note_deletion(struct batch_builder *builder, uint64_t deletion);
/* The same for a topic whose row says that a deletion hid entries after the cursor. */
enum step gap_note_erased_topic(struct batch_builder *builder, const struct topic_row *row);
/* Notes a gap if a lost range comes next. Otherwise it lowers *until to just before the next one.
 */
enum step gap_check_lost_range(struct batch_builder *builder, uint64_t *until);
/* From now on, behaves as if a gap had just been written for the losses up to `through`. */
void gap_ignore_losses(struct batch_builder *builder, uint64_t through);
/* Writes the pending gap, if there is one, with the cursor's id. */
enum step gap_write(struct batch_builder *builder);
/* True if the entry is left out so that the subscription gets ahead of eviction. */
bool gap_skips(const struct subscription *subscription, const struct log_entry *entry);

/* deletions.c */

/* Sets *position to the first deletion after the cursor that may not be among the selection's
 * positions, or to 0. */
enum step deletions_find_next(struct batch_builder *builder, uint64_t *position);
/* Reports the deletion at the position after the cursor. */
enum step deletions_send(struct batch_builder *builder);

/* topic_states.c */

/* Whether every selector is a topic whose end is at or before the cursor. */
enum step topics_are_finished(struct batch_builder *builder, bool *finished);
