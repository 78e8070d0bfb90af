/* A subscription's life apart from its fills: where it starts, its heartbeats, and its end. */
#include "base/model/sse_encode.h"
#include "worker/history/internal.h"

#include <assert.h>
#include <stdlib.h>

/* A cursor is unknown once the log has all that the cluster had this long after the stream opened,
 * and is still behind it. The delay lets the nodes settle on one server after a failover. */
#define AHEAD_PATIENCE_MS 1000

struct detour *subscription_detour(struct subscription *subscription)
{
    if (subscription->detour)
        return subscription->detour;
    struct detour *detour = calloc(1, sizeof *detour);
    if (!detour)
        return NULL;
    detour->subscription = subscription;
    list_init(&detour->parked);
    subscription->detour = detour;
    return detour;
}

void subscription_end_detour(struct log_tail *log_tail, struct subscription *subscription)
{
    struct detour *detour = subscription->detour;
    if (!detour)
        return;
    list_remove(&detour->parked);
    if (detour->split)
        splits_leave(&log_tail->splits, detour->split);
    position_set_free(&detour->picks);
    free(detour);
    subscription->detour = NULL;
}

void subscription_tell(struct log_tail *log_tail, struct subscription *subscription,
                       struct text name, struct text data, struct buffer *out)
{
    if (!subscription->control)
        return;
    char id[EVENT_ID_BYTES];
    size_t length = log_reader_format_id(log_tail->reader, subscription->cursor, id);
    sse_append_event(out, name, data, (struct text){id, length});
    subscription->told = subscription->cursor;
}

/* For a finished topic, whose last entry is its end. */
static bool has_something_left(const struct index_key *key, uint64_t after, bool control)
{
    return (control ? key->entries.last : position_set_last_but_one(&key->entries)) > after;
}

bool log_tail_is_over(struct log_tail *log_tail, const struct subscribe_options *subscribe_options)
{
    for (size_t i = 0; i < subscribe_options->selector_count; i++) {
        const struct index_key *key = index_find(&log_tail->index, subscribe_options->selectors[i]);
        if (!key || !key->finished)
            return false;
    }
    uint64_t after = 0;
    if (subscribe_options->cursor.length == 0 && subscribe_options->replay == REPLAY_NONE)
        return true;
    /* A cursor that is not known is owed a gap, where gaps are told. */
    if (subscribe_options->cursor.length > 0 &&
        log_reader_resolve(log_tail->reader, subscribe_options->cursor, &after) != CURSOR_KNOWN)
        return !subscribe_options->control;
    for (size_t i = 0; i < subscribe_options->selector_count; i++) {
        const struct index_key *key = index_find(&log_tail->index, subscribe_options->selectors[i]);
        if (has_something_left(key, after, subscribe_options->control))
            return false;
    }
    return true;
}

/* False without memory, with `hold_count` saying how far it came. */
static bool hold_keys(struct log_tail *log_tail, struct subscription *subscription,
                      const struct subscribe_options *subscribe_options)
{
    while (subscription->hold_count < subscribe_options->selector_count) {
        struct index_key *key =
            index_hold(&log_tail->index, subscribe_options->selectors[subscription->hold_count]);
        if (!key)
            break;
        subscription->holds[subscription->hold_count++].key = key;
        subscription->deep |= key->deep;
    }
    selection_sort(subscription);
    for (size_t i = 0; i < subscription->hold_count; i++) {
        list_init(&subscription->holds[i].waiting);
        subscription->holds[i].subscription = subscription;
    }
    return subscription->hold_count == subscribe_options->selector_count;
}

static bool await_cursor(struct log_tail *log_tail, struct subscription *subscription,
                         struct text id, uint64_t now_ms)
{
    struct detour *detour = subscription_detour(subscription);
    if (!detour)
        return false;
    memcpy(detour->id, id.bytes, id.length);
    detour->id_length = id.length;
    detour->parked_until = now_ms + AHEAD_PATIENCE_MS;
    list_append(&log_tail->ahead, &detour->parked);
    subscription->state = SUBSCRIPTION_PARKED;
    return true;
}

static bool resume(struct log_tail *log_tail, struct subscription *subscription, struct text id,
                   uint64_t now_ms)
{
    uint64_t position = 0;
    enum log_cursor kind = log_reader_resolve(log_tail->reader, id, &position);
    if (kind == CURSOR_KNOWN) {
        subscription->cursor = subscription->told = position;
        return true;
    }
    if (kind == CURSOR_AHEAD && id.length <= EVENT_ID_BYTES)
        return await_cursor(log_tail, subscription, id, now_ms);
    subscription->unknown_cursor = true;
    /* No live events will follow on finished topics; their ends tell the client why. */
    return !selection_is_finished(subscription) || latest_start(log_tail, subscription, true);
}

/* False without memory. */
static bool place(struct log_tail *log_tail, struct subscription *subscription,
                  const struct subscribe_options *subscribe_options, uint64_t now_ms)
{
    subscription->cursor = log_reader_committed(log_tail->reader);
    if (subscribe_options->cursor.length > 0)
        return resume(log_tail, subscription, subscribe_options->cursor, now_ms);
    if (subscribe_options->replay == REPLAY_LATEST)
        return latest_start(log_tail, subscription, false);
    if (subscribe_options->replay == REPLAY_ALL) {
        subscription->cursor = 0;
        return true;
    }
    subscription->live = true;
    subscription->owed_end = subscribe_options->control;
    return true;
}

static bool greet(struct log_tail *log_tail, struct subscription *subscription, bool with_id,
                  struct text stream_id, struct buffer *out)
{
    struct buffer data = {0};
    buffer_append_text(&data, TEXT("{\"stream\":"));
    buffer_append_json(&data, stream_id);
    buffer_append_text(&data, TEXT("}"));
    if (with_id)
        subscription_tell(log_tail, subscription, TEXT("broker.open"), buffer_text(&data), out);
    else
        sse_append_event(out, TEXT("broker.open"), buffer_text(&data), TEXT(""));
    bool failed = data.failed || out->failed;
    buffer_free(&data);
    return !failed;
}

struct subscription *subscription_open(struct log_tail *log_tail,
                                       const struct subscribe_options *subscribe_options,
                                       uint32_t owner, struct text stream_id, uint64_t now_ms,
                                       struct buffer *out)
{
    assert(subscribe_options->selector_count > 0 &&
           subscribe_options->selector_count <= SELECTORS_MAX);
    struct subscription *subscription =
        calloc(1, sizeof *subscription + subscribe_options->selector_count * sizeof(struct hold));
    if (!subscription)
        return NULL;
    subscription->owner = owner;
    subscription->state = SUBSCRIPTION_AWAKE;
    subscription->control = subscribe_options->control;
    subscription->ping_events = subscribe_options->ping_events;
    subscription->envelope = subscribe_options->envelope;
    size_t before = out->length;
    if (hold_keys(log_tail, subscription, subscribe_options) &&
        place(log_tail, subscription, subscribe_options, now_ms) &&
        (!subscribe_options->control ||
         greet(log_tail, subscription, subscribe_options->cursor.length == 0, stream_id, out)))
        return subscription;
    out->length = before;
    subscription_close(log_tail, subscription);
    return NULL;
}

void subscription_close(struct log_tail *log_tail, struct subscription *subscription)
{
    if (!subscription)
        return;
    if (subscription->state == SUBSCRIPTION_ASLEEP)
        log_tail->sleepers--;
    subscription_end_detour(log_tail, subscription);
    for (size_t i = 0; i < subscription->hold_count; i++) {
        list_remove(&subscription->holds[i].waiting);
        index_release(&log_tail->index, subscription->holds[i].key);
    }
    free(subscription);
}

bool subscription_is_split(const struct subscription *subscription)
{
    return subscription->detour && subscription->detour->split;
}

void subscription_heartbeat(struct log_tail *log_tail, struct subscription *subscription,
                            struct buffer *out)
{
    assert(!subscription_is_split(subscription));
    bool idle = subscription->state == SUBSCRIPTION_ASLEEP;
    if (idle)
        subscription->cursor = max_u64(subscription->cursor, log_tail->position);
    bool moves = idle && subscription->cursor > subscription->told;
    if (!subscription->control || !(moves || subscription->ping_events))
        buffer_append_text(out, TEXT(SSE_HEARTBEAT));
    else if (idle)
        subscription_tell(log_tail, subscription, TEXT("broker.ping"), TEXT("{}"), out);
    else
        sse_append_event(out, TEXT("broker.ping"), TEXT("{}"), TEXT(""));
}

uint64_t subscription_behind(struct log_tail *log_tail, const struct subscription *subscription)
{
    if (subscription->state == SUBSCRIPTION_ASLEEP)
        return 0;
    selection_merge_pending(log_tail, subscription);
    uint64_t count = merge_estimate(&log_tail->merge) + subscription_is_split(subscription);
    if (subscription_has_picks(subscription)) {
        selection_merge(log_tail, subscription, subscription->detour->horizon);
        count += merge_estimate(&log_tail->merge);
    }
    return count;
}
