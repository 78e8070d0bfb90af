/* Turns the entries after a subscription's cursor into bytes, for live delivery and replay alike.
 *
 * subscription_read_batch repeats run_next_step until the batch is full or nothing is left. A step
 * completes a partly sent event if there is one. Otherwise it reports any gap, and then writes
 * entries up to the end of the index. Entries can be evicted at any moment, so a stage that finds
 * one missing returns STEP_AGAIN, and the next step reports the gap. */
#include "worker/history/internal.h"

#include <assert.h>

/* How many entries one batch may skip or remove from the index, so that it never blocks the event
 * loop for long. */
#define WORK_PER_BATCH 4096

static bool is_wanted(const struct batch_builder *builder, const struct log_entry *entry)
{
    const struct subscription *subscription = builder->subscription;
    const struct catch_up *catch_up = subscription->catch_up;
    if (entry->is_end && !subscription->encoder->sends_topic_ends)
        return false;
    if (catch_up && !catch_up->has_snapshot_list && entry->position <= catch_up->snapshot_position)
        return replay_latest_keeps(builder->log_tail, subscription, entry);
    return !subscription->deep || selectors_first_topic(subscription, entry->topics).bytes;
}

/* Appends as much of the entry as fits, starting at *progress. True once all of it is written. */
static bool append_entry(struct batch_builder *builder, const struct log_entry *entry,
                         size_t *progress)
{
    const struct encoder *encoder = builder->subscription->encoder;
    struct encoder_event event = {
        .entry = entry, .room = batch_room(builder), .progress = progress};
    if (!encoder->event)
        return encoder_copy_stored(&event, builder->out);
    event.topic = memchr(entry->topics.bytes, '\n', entry->topics.length)
                      ? selectors_first_topic(builder->subscription, entry->topics)
                      : entry->topics;
    return encoder->event(encoder, &event, builder->out);
}

static void note_sent(struct run *run, const struct log_entry *entry)
{
    run->client_position = entry->position;
    run->has_end |= entry->is_end;
    if (!entry->is_end && run->events++ == 0)
        run->first_time_us = entry->time_us;
}

static void note_consumed(struct batch_builder *builder, struct run *run, uint64_t position)
{
    struct catch_up *catch_up = builder->subscription->catch_up;
    if (catch_up && !catch_up->has_snapshot_list && position <= catch_up->gap_reported_through)
        catch_up->kept_before_gap--;
    run->cursor = position;
}

static void apply_run(struct batch_builder *builder, const struct run *run)
{
    struct subscription *subscription = builder->subscription;
    subscription->cursor = max_u64(subscription->cursor, run->cursor);
    subscription->client_position = max_u64(subscription->client_position, run->client_position);
    subscription->needs_topic_end &= !run->has_end;
    if (subscription->live && builder->result->events == 0)
        builder->result->live_time_us = run->first_time_us;
    builder->result->events += run->events;
}

static enum step begin_partial_event(struct batch_builder *builder, uint64_t position,
                                     size_t progress)
{
    struct catch_up *catch_up = subscription_begin_catch_up(builder->subscription);
    if (!catch_up)
        return STEP_FAILED;
    catch_up->partial_event = partial_events_acquire(&builder->log_tail->partial_events, position);
    catch_up->partial_progress = progress;
    return catch_up->partial_event ? STEP_FULL : STEP_FAILED;
}

/* Appends the whole entry if it fits. If not, it is left for the next batch, unless it is the first
 * of this batch: it is then too large for any batch, and is sent in parts. */
static enum step send_entry(struct batch_builder *builder, struct run *run,
                            const struct log_entry *entry)
{
    size_t before = builder->out->length;
    bool alone = before == builder->start;
    if (!alone && entry->wire.length > batch_room(builder))
        return STEP_FULL;
    size_t progress = 0;
    if (append_entry(builder, entry, &progress)) {
        note_sent(run, entry);
        note_consumed(builder, run, entry->position);
        return STEP_DONE;
    }
    if (!alone) {
        builder->out->length = before;
        return STEP_FULL;
    }
    /* Move the cursor past the entry now, so that its eviction is no longer reported as a gap. */
    note_consumed(builder, run, entry->position);
    return begin_partial_event(builder, entry->position, progress);
}

/* An entry that is in the index has gone from the log. Remove it from the index, so that gap_check
 * sees the loss. */
static enum step handle_evicted_entry(struct batch_builder *builder)
{
    enum step step = gap_remove_evicted(builder);
    return step == STEP_DONE ? STEP_FAILED : step;
}

static enum step continue_partial_event(struct batch_builder *builder)
{
    struct catch_up *catch_up = builder->subscription->catch_up;
    struct partial_event *partial_event = catch_up->partial_event;
    struct log_entry entry = partial_event->entry;
    if (!partial_event->copy &&
        !log_reader_get(builder->log_tail->reader, partial_event->node.hash, &entry))
        return handle_evicted_entry(builder);
    if (append_entry(builder, &entry, &catch_up->partial_progress)) {
        struct run run = {0};
        note_sent(&run, &entry);
        apply_run(builder, &run);
        partial_events_release(&builder->log_tail->partial_events, partial_event);
        catch_up->partial_event = NULL;
    }
    return STEP_FULL;
}

/* Writes the entries of log_tail.merge, up to the position `until`. STEP_AGAIN means that the next
 * entry has been evicted. */
static enum step write_run(struct batch_builder *builder, uint64_t until, struct run *run)
{
    struct position_merge *merge = &builder->log_tail->merge;
    for (; merge->count > 0 && position_merge_peek(merge) <= until; position_merge_advance(merge)) {
        struct log_entry entry;
        if (!log_reader_get(builder->log_tail->reader, position_merge_peek(merge), &entry))
            return STEP_AGAIN;
        if (is_wanted(builder, &entry)) {
            enum step step = send_entry(builder, run, &entry);
            if (step != STEP_DONE)
                return step;
        } else if (builder->work_left > 0) {
            builder->work_left--;
            note_consumed(builder, run, entry.position);
        } else {
            return STEP_FULL;
        }
    }
    run->cursor = until;
    return STEP_DONE;
}

/* True if other subscriptions may be sent the same bytes that this one gets from `key`. An encoder
 * is told which topic matched, and with several selectors that differs between subscriptions. */
static bool is_shareable(const struct subscription *subscription, const struct index_key *key)
{
    const struct encoder *encoder = subscription->encoder;
    return key && key->references > 1 && !subscription->catch_up && !subscription->deep &&
           (!encoder->event || (encoder->shares_batches && subscription->selector_ref_count == 1));
}

static bool is_same_cache_key(const struct batch_cache_key *a, const struct batch_cache_key *b)
{
    return a->key == b->key && a->after == b->after && a->until == b->until &&
           a->evicted_count == b->evicted_count && a->event == b->event &&
           a->sends_topic_ends == b->sends_topic_ends;
}

/* As write_run, for a merge of `key` alone. It copies from the batch cache if it can, and otherwise
 * fills the cache. */
static enum step write_shared_run(struct batch_builder *builder, const struct index_key *key,
                                  uint64_t until, struct run *run)
{
    const struct subscription *subscription = builder->subscription;
    struct batch_cache *batch_cache = &builder->log_tail->batch_cache;
    struct batch_cache_key cache_key = {
        .key = key,
        .after = position_merge_peek(&builder->log_tail->merge) - 1,
        .until = until,
        .evicted_count = builder->log_tail->evicted_count,
        .event = subscription->encoder->event,
        .sends_topic_ends = subscription->encoder->sends_topic_ends,
    };
    if (is_same_cache_key(&cache_key, &batch_cache->cache_key) &&
        batch_cache->bytes.length <= batch_room(builder)) {
        buffer_append_text(builder->out, buffer_text(&batch_cache->bytes));
        *run = batch_cache->run;
        return batch_cache->complete ? STEP_DONE : STEP_FULL;
    }
    size_t before = builder->out->length;
    enum step step = write_run(builder, until, run);
    if ((step != STEP_DONE && step != STEP_FULL) || run->client_position == 0 ||
        subscription->catch_up || builder->out->failed)
        return step;
    buffer_clear(&batch_cache->bytes);
    buffer_append(&batch_cache->bytes, builder->out->bytes + before, builder->out->length - before);
    batch_cache->cache_key = batch_cache->bytes.failed ? (struct batch_cache_key){0} : cache_key;
    batch_cache->run = *run;
    batch_cache->complete = step == STEP_DONE;
    return step;
}

static enum step send_until(struct batch_builder *builder, uint64_t until)
{
    struct subscription *subscription = builder->subscription;
    const struct index_key *key = selectors_merge_pending(builder->log_tail, subscription);
    struct run run = {0};
    enum step step = is_shareable(subscription, key) ? write_shared_run(builder, key, until, &run)
                                                     : write_run(builder, until, &run);
    apply_run(builder, &run);
    if (step != STEP_AGAIN)
        return step;
    return subscription_has_snapshot_list(subscription) ? gap_report(builder, true)
                                                        : handle_evicted_entry(builder);
}

/* Sends entries up to the next lost range, the end of the snapshot list or the end of the index,
 * whichever is first. It then reports the lost range, or leaves the snapshot list. */
static enum step send_next_range(struct batch_builder *builder)
{
    struct subscription *subscription = builder->subscription;
    bool has_snapshot_list = subscription_has_snapshot_list(subscription);
    uint64_t until =
        has_snapshot_list ? subscription->catch_up->snapshot_position : builder->log_tail->position;
    uint64_t first = 0;
    uint64_t last = 0;
    bool lost_range = subscription->cursor < until &&
                      log_reader_next_lost_range(builder->log_tail->reader, subscription->cursor,
                                                 &first, &last) &&
                      first <= until;
    enum step step = send_until(builder, lost_range ? first - 1 : until);
    if (step != STEP_DONE)
        return step;
    if (lost_range)
        return gap_report(builder, false);
    if (!has_snapshot_list)
        return STEP_DONE;
    subscription->catch_up->has_snapshot_list = false;
    return STEP_AGAIN;
}

/* The subscription's topics may have been finished just before it started, when the index did not
 * know that yet. Its stream is about to close, so go back and send the topics' ends to tell the
 * client why. */
static enum step rewind_to_topic_ends(struct batch_builder *builder)
{
    struct subscription *subscription = builder->subscription;
    if (!subscription->needs_topic_end || !selectors_are_finished(subscription))
        return STEP_DONE;
    subscription->needs_topic_end = false;
    subscription_end_catch_up(builder->log_tail, subscription);
    return replay_latest_start(builder->log_tail, subscription, true) ? STEP_AGAIN : STEP_FAILED;
}

static enum step run_next_step(struct batch_builder *builder)
{
    if (subscription_is_mid_event(builder->subscription))
        return continue_partial_event(builder);
    enum step step = gap_check(builder);
    if (step == STEP_DONE)
        step = send_next_range(builder);
    return step == STEP_DONE ? rewind_to_topic_ends(builder) : step;
}

void subscription_read_batch(struct log_tail *log_tail, struct subscription *subscription,
                             size_t limit, struct buffer *out, struct batch *result)
{
    assert(limit >= 1024);
    *result = (struct batch){0};
    if (subscription->state == SUBSCRIPTION_AWAKE) {
        struct batch_builder builder = {
            .log_tail = log_tail,
            .subscription = subscription,
            .out = out,
            .start = out->length,
            .stop = limit < SIZE_MAX - out->length ? out->length + limit : SIZE_MAX,
            .work_left = WORK_PER_BATCH,
            .result = result,
        };
        enum step step = STEP_AGAIN;
        while (step == STEP_AGAIN && !out->failed)
            step = run_next_step(&builder);
        result->failed = step == STEP_FAILED || out->failed;
        if (result->failed)
            return;
        result->more = step == STEP_FULL;
        if (step == STEP_DONE)
            log_tail_put_to_sleep(log_tail, subscription);
    }
    result->behind = subscription_behind(log_tail, subscription);
    result->finished =
        subscription->state == SUBSCRIPTION_ASLEEP && selectors_are_finished(subscription);
}
