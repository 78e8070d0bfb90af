/* Opens and closes subscriptions, decides where each one starts, and writes openings and
 * heartbeats. read_batch.c sends their events. */
#include "worker/history/internal.h"

#include <assert.h>
#include <stdlib.h>

/* In a cluster, a client's cursor may be ahead of this node's log. It counts as unknown if it is
 * still ahead once the log holds all that the cluster had this long after the stream opened. The
 * delay lets the nodes agree on one Redis server after a failover. */
#define AHEAD_TIMEOUT_MS 1000

struct catch_up *subscription_begin_catch_up(struct subscription *subscription)
{
    if (subscription->catch_up)
        return subscription->catch_up;
    struct catch_up *catch_up = calloc(1, sizeof *catch_up);
    if (!catch_up)
        return NULL;
    catch_up->subscription = subscription;
    list_init(&catch_up->parked);
    subscription->catch_up = catch_up;
    return catch_up;
}

void subscription_end_catch_up(struct log_tail *log_tail, struct subscription *subscription)
{
    struct catch_up *catch_up = subscription->catch_up;
    if (!catch_up)
        return;
    list_remove(&catch_up->parked);
    if (catch_up->partial_event)
        partial_events_release(&log_tail->partial_events, catch_up->partial_event);
    position_set_free(&catch_up->snapshot_list);
    free(catch_up);
    subscription->catch_up = NULL;
}

struct text subscription_give_id(struct log_tail *log_tail, struct subscription *subscription,
                                 char id[EVENT_ID_BYTES])
{
    subscription->client_position = subscription->cursor;
    return (struct text){id, log_reader_format_id(log_tail->reader, subscription->cursor, id)};
}

/* True if a finished topic has something to send after the position `after`. Its last entry is its
 * end, which counts only `with_end`. */
static bool has_something_left(const struct index_key *key, uint64_t after, bool with_end)
{
    return (with_end ? key->entries.last : position_set_last_but_one(&key->entries)) > after;
}

bool log_tail_is_over(struct log_tail *log_tail, const struct subscribe_options *options)
{
    for (size_t i = 0; i < options->selector_count; i++) {
        const struct index_key *key = topic_index_find(&log_tail->index, options->selectors[i]);
        if (!key || !key->finished)
            return false;
    }
    uint64_t after = 0;
    if (options->cursor.length == 0 && options->replay == REPLAY_NONE)
        return true;
    /* An unknown cursor still has to be reported as a gap, if the encoder reports gaps. */
    if (options->cursor.length > 0 &&
        log_reader_resolve(log_tail->reader, options->cursor, &after) != CURSOR_KNOWN)
        return !options->encoder->gap;
    for (size_t i = 0; i < options->selector_count; i++) {
        const struct index_key *key = topic_index_find(&log_tail->index, options->selectors[i]);
        if (has_something_left(key, after, options->encoder->sends_topic_ends))
            return false;
    }
    return true;
}

/* Returns false if memory runs out. `selector_ref_count` then says how many keys to release. */
static bool acquire_keys(struct log_tail *log_tail, struct subscription *subscription,
                         const struct subscribe_options *options)
{
    while (subscription->selector_ref_count < options->selector_count) {
        struct index_key *key = topic_index_acquire(
            &log_tail->index, options->selectors[subscription->selector_ref_count]);
        if (!key)
            break;
        subscription->selector_refs[subscription->selector_ref_count++].key = key;
        subscription->deep |= key->deep;
    }
    selectors_sort(subscription);
    for (size_t i = 0; i < subscription->selector_ref_count; i++) {
        list_init(&subscription->selector_refs[i].waiting);
        subscription->selector_refs[i].subscription = subscription;
    }
    return subscription->selector_ref_count == options->selector_count;
}

static bool await_cursor(struct log_tail *log_tail, struct subscription *subscription,
                         struct text id, uint64_t now_ms)
{
    struct catch_up *catch_up = subscription_begin_catch_up(subscription);
    if (!catch_up)
        return false;
    catch_up->id_length = text_copy(catch_up->id, id).length;
    catch_up->parked_until = now_ms + AHEAD_TIMEOUT_MS;
    list_append(&log_tail->awaiting_cluster, &catch_up->parked);
    subscription->state = SUBSCRIPTION_PARKED;
    return true;
}

static bool resume(struct log_tail *log_tail, struct subscription *subscription, struct text id,
                   uint64_t now_ms)
{
    uint64_t position = 0;
    enum log_cursor kind = log_reader_resolve(log_tail->reader, id, &position);
    if (kind == CURSOR_KNOWN) {
        subscription->cursor = subscription->client_position = position;
        return true;
    }
    if (kind == CURSOR_AHEAD && id.length <= EVENT_ID_BYTES)
        return await_cursor(log_tail, subscription, id, now_ms);
    subscription->unknown_cursor = true;
    /* Finished topics get no more events, so send their ends to tell the client why. */
    return !selectors_are_finished(subscription) ||
           replay_latest_start(log_tail, subscription, true);
}

/* Returns false if memory runs out. */
static bool set_start_position(struct log_tail *log_tail, struct subscription *subscription,
                               const struct subscribe_options *options, uint64_t now_ms)
{
    subscription->cursor = log_reader_committed(log_tail->reader);
    if (options->cursor.length > 0)
        return resume(log_tail, subscription, options->cursor, now_ms);
    if (options->replay == REPLAY_LATEST)
        return replay_latest_start(log_tail, subscription, false);
    if (options->replay == REPLAY_ALL) {
        subscription->cursor = 0;
        return true;
    }
    subscription->live = true;
    subscription->needs_topic_end = options->encoder->sends_topic_ends;
    return true;
}

struct subscription *subscription_open(struct log_tail *log_tail,
                                       const struct subscribe_options *options, uint32_t owner,
                                       uint64_t now_ms)
{
    assert(options->selector_count > 0 && options->selector_count <= SELECTORS_MAX);
    struct subscription *subscription =
        calloc(1, sizeof *subscription + options->selector_count * sizeof(struct selector_ref));
    if (!subscription)
        return NULL;
    subscription->owner = owner;
    subscription->state = SUBSCRIPTION_AWAKE;
    subscription->encoder = options->encoder;
    subscription->resumed = options->cursor.length > 0;
    if (acquire_keys(log_tail, subscription, options) &&
        set_start_position(log_tail, subscription, options, now_ms))
        return subscription;
    subscription_close(log_tail, subscription);
    return NULL;
}

void subscription_write_opening(struct log_tail *log_tail, struct subscription *subscription,
                                struct text stream_id, struct text cursor, uint64_t retry_ms,
                                struct buffer *out)
{
    char id[EVENT_ID_BYTES];
    const struct encoder_opening opening = {
        .stream_id = stream_id,
        .id = subscription->resumed ? cursor_to_repeat(cursor)
                                    : subscription_give_id(log_tail, subscription, id),
        .retry_ms = retry_ms,
    };
    subscription->encoder->open(subscription->encoder, &opening, out);
}

const struct encoder *subscription_encoder(const struct subscription *subscription)
{
    return subscription->encoder;
}

void subscription_close(struct log_tail *log_tail, struct subscription *subscription)
{
    if (!subscription)
        return;
    if (subscription->state == SUBSCRIPTION_ASLEEP)
        log_tail->sleeping_count--;
    subscription_end_catch_up(log_tail, subscription);
    for (size_t i = 0; i < subscription->selector_ref_count; i++) {
        list_remove(&subscription->selector_refs[i].waiting);
        topic_index_release(&log_tail->index, subscription->selector_refs[i].key);
    }
    free(subscription);
}

bool subscription_is_mid_event(const struct subscription *subscription)
{
    return subscription->catch_up && subscription->catch_up->partial_event;
}

void subscription_heartbeat(struct log_tail *log_tail, struct subscription *subscription,
                            struct buffer *out)
{
    assert(!subscription_is_mid_event(subscription));
    const struct encoder *encoder = subscription->encoder;
    if (subscription->state != SUBSCRIPTION_ASLEEP) {
        encoder->heartbeat(encoder, TEXT(""), false, out);
        return;
    }
    subscription->cursor = max_u64(subscription->cursor, log_tail->position);
    bool id_is_new = subscription->cursor > subscription->client_position;
    char id[EVENT_ID_BYTES];
    encoder->heartbeat(encoder, subscription_give_id(log_tail, subscription, id), id_is_new, out);
}

uint64_t subscription_behind(struct log_tail *log_tail, const struct subscription *subscription)
{
    if (subscription->state == SUBSCRIPTION_ASLEEP)
        return 0;
    selectors_merge_pending(log_tail, subscription);
    uint64_t count =
        position_merge_estimate(&log_tail->merge) + subscription_is_mid_event(subscription);
    if (subscription_has_snapshot_list(subscription)) {
        selectors_merge(log_tail, subscription, subscription->catch_up->snapshot_position);
        count += position_merge_estimate(&log_tail->merge);
    }
    return count;
}
