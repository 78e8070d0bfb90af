/* Turns the entries after a subscription's cursor into bytes, for live delivery and replay alike.
 *
 * subscription_read_batch repeats run_next_step until the batch is full or nothing is left. A step
 * completes a partly sent event, works on finding the start, or sends one page of positions. Every
 * step is charged to the batch's budget, and leaves all of its progress in the subscription. */
#include "worker/history/internal.h"

#include <assert.h>

/* Assumes that the rest of the range is as dense as the page. */
static uint64_t estimate_behind(const struct position_page *page, uint64_t after, uint64_t end)
{
    if (page->resume <= after || page->resume >= end)
        return page->count;
    return (uint64_t)((double)page->count * (double)(end - after) / (double)(page->resume - after));
}

static enum step find_page(struct batch_builder *builder, uint64_t until,
                           struct position_page *page)
{
    struct log_tail *log_tail = builder->log_tail;
    struct subscription *subscription = builder->subscription;
    const struct catch_up *catch_up = subscription->catch_up;
    if (newest_is_listed(subscription)) {
        newest_page(builder, until, page);
        builder->result->behind = catch_up->newest.count - catch_up->newest.next;
        return catch_up->is_replay ? STEP_DONE : gap_check_uncertain(builder);
    }
    bool is_covered = catch_up && subscription->cursor < catch_up->gap.covered;
    if (is_covered)
        until = min_u64(until, catch_up->gap.covered);
    enum step step =
        batch_lookup(builder, builder->selection.count,
                     selection_forwards(&builder->selection, subscription->cursor, until, page));
    if (step != STEP_DONE)
        return step;
    builder->result->behind = estimate_behind(page, subscription->cursor, log_tail->position);
    uint64_t dropped = topic_reader_dropped_through(log_tail->topics);
    if (!is_covered)
        return gap_check(builder, dropped);
    return dropped > subscription->cursor ? gap_check_covered(builder, subscription->cursor + 1,
                                                              min_u64(dropped, page->resume))
                                          : STEP_DONE;
}

/* Sends one page of the entries up to `until`, stopping before the next lost range or deletion. */
static enum step send_page(struct batch_builder *builder, uint64_t until)
{
    struct subscription *subscription = builder->subscription;
    enum step step = gap_check_lost_range(builder, &until);
    uint64_t deletion = 0;
    if (step == STEP_DONE && subscription->reports_deletions)
        step = deletions_find_next(builder, &deletion);
    if (step != STEP_DONE)
        return step;
    if (deletion == subscription->cursor + 1) {
        builder->is_shareable = false;
        return deletions_send(builder);
    }
    struct position_page page = {builder->log_tail->positions,
                                 .capacity = SELECTION_PAGE_POSITIONS};
    step = find_page(builder, deletion > 0 ? min_u64(until, deletion - 1) : until, &page);
    return step == STEP_DONE ? send_entries(builder, &page) : step;
}

/* True if other subscriptions may be sent the same bytes. An encoder is told which topic matched,
 * and with several selectors that differs between subscriptions. */
static bool may_share(const struct batch_builder *builder)
{
    const struct subscription *subscription = builder->subscription;
    const struct encoder *encoder = subscription->encoder;
    return builder->only_key && builder->only_key->references > 1 && !subscription->catch_up &&
           (!encoder->event || encoder->shares_batches) && encoder->stops != STOPS_AT_ANYTHING &&
           builder->result->events == 0;
}

static bool is_same_cache_key(const struct batch_cache_key *a, const struct batch_cache_key *b)
{
    return a->key == b->key && a->after == b->after && a->until == b->until &&
           a->last_deletion == b->last_deletion && a->event == b->event &&
           a->sends_topic_ends == b->sends_topic_ends &&
           a->needs_public_mark == b->needs_public_mark;
}

static void copy_from_cache(struct batch_builder *builder, const struct batch_cache *cache)
{
    buffer_append_text(builder->out, buffer_text(&cache->bytes));
    builder->subscription->cursor = cache->cursor;
    builder->subscription->client_position = cache->client_position;
    builder->result->events = cache->events;
    builder->result->behind = cache->behind;
    builder->first_time_us = cache->first_time_us;
    builder->has_end |= cache->has_end;
    batch_charge(builder, 1);
}

/* As send_page. It copies from the batch cache if it can, and otherwise fills the cache. */
static enum step send_shared_page(struct batch_builder *builder, uint64_t until)
{
    const struct subscription *subscription = builder->subscription;
    struct batch_cache *cache = &builder->log_tail->batch_cache;
    struct buffer *out = builder->out;
    const struct read_grants *grants = builder->selection.grants;
    struct batch_cache_key cache_key = {
        .key = builder->only_key,
        .after = subscription->cursor,
        .until = until,
        .last_deletion = topic_reader_last_deletion(builder->log_tail->topics),
        .event = subscription->encoder->event,
        .sends_topic_ends = subscription->encoder->sends_topic_ends,
        .needs_public_mark = grants && grants->needs_public_mark,
    };
    if (is_same_cache_key(&cache_key, &cache->cache_key) &&
        cache->bytes.length <= batch_room(builder)) {
        copy_from_cache(builder, cache);
        return cache->is_full ? STEP_FULL : STEP_DONE;
    }
    size_t before = out->length;
    builder->is_shareable = !builder->has_end;
    enum step step = send_page(builder, until);
    if (!builder->is_shareable || subscription->catch_up || out->length == before || out->failed)
        return step;
    buffer_clear(&cache->bytes);
    buffer_append(&cache->bytes, out->bytes + before, out->length - before);
    *cache = (struct batch_cache){
        .cache_key = cache->bytes.failed ? (struct batch_cache_key){0} : cache_key,
        .cursor = subscription->cursor,
        .client_position = subscription->client_position,
        .first_time_us = builder->first_time_us,
        .behind = builder->result->behind,
        .events = builder->result->events,
        .has_end = builder->has_end,
        .is_full = step == STEP_FULL,
        .bytes = cache->bytes,
    };
    return step;
}

/* Call this only if the cursor is before the log tail's position. */
static enum step send_next_entries(struct batch_builder *builder)
{
    struct subscription *subscription = builder->subscription;
    uint64_t until = builder->log_tail->position;
    subscription_select(builder, false);
    if (subscription->behind && newest_would_conflate(subscription) &&
        !newest_is_active(subscription)) {
        enum step step = newest_begin_conflating(builder);
        if (step != STEP_DONE)
            return step;
    }
    const struct catch_up *catch_up = subscription->catch_up;
    if (catch_up && subscription->cursor < catch_up->start)
        until = min_u64(until, catch_up->start);
    /* A pattern's wildcard may list many later entries, which the log tail has ruled out. */
    if (builder->selection.patterns)
        until = min_u64(until, builder->last_selected);
    if (newest_is_active(subscription))
        until = min_u64(until, catch_up->newest.through);
    enum step step = newest_is_listed(subscription) ? newest_prepare(builder) : STEP_DONE;
    if (step == STEP_DONE)
        step = may_share(builder) ? send_shared_page(builder, until) : send_page(builder, until);
    return step == STEP_DONE ? STEP_AGAIN : step;
}

static enum step write_caught_up(struct batch_builder *builder)
{
    struct subscription *subscription = builder->subscription;
    enum step step = gap_write(builder);
    if (step != STEP_DONE)
        return step;
    if (batch_room(builder) < ENCODER_GAP_MAX_BYTES)
        return STEP_FULL;
    char id[EVENT_ID_BYTES];
    subscription->encoder->caught_up(subscription->encoder, !subscription->catch_up->is_incomplete,
                                     subscription_give_id(builder->log_tail, subscription, id),
                                     builder->out);
    subscription->catch_up->caught_up_is_due = false;
    return STEP_AGAIN;
}

/* Everything up to the log tail's position has been sent. */
static enum step conclude(struct batch_builder *builder)
{
    struct subscription *subscription = builder->subscription;
    const struct catch_up *catch_up = subscription->catch_up;
    if (catch_up && subscription->cursor < max_u64(catch_up->start, catch_up->gap.covered))
        return STEP_WAIT_FOR_TAIL;
    bool finished;
    enum step step = topics_are_finished(builder, &finished);
    if (step != STEP_DONE)
        return step;
    /* The topics were finished before the subscription started. Its stream is about to close, so go
     * back and send their ends to tell the client why. */
    if (finished && subscription->needs_topic_end && !builder->has_end) {
        subscription->needs_topic_end = false;
        if (!subscription_begin_catch_up(subscription))
            return STEP_FAILED;
        start_position_rewind_to_ends(builder->log_tail, subscription);
        return STEP_AGAIN;
    }
    step = gap_write(builder);
    if (step != STEP_DONE)
        return step;
    builder->result->finished = finished;
    /* Sleeping forgets the last gap, so first pass everything that it stands for. */
    return !finished && catch_up && subscription->cursor < catch_up->gap.written_at
               ? STEP_WAIT_FOR_TAIL
               : STEP_DONE;
}

static enum step run_next_step(struct batch_builder *builder)
{
    struct subscription *subscription = builder->subscription;
    const struct catch_up *catch_up = subscription->catch_up;
    if (catch_up && catch_up->partial_event)
        return send_rest_of_partial_event(builder);
    if (catch_up && catch_up->stage != STAGE_SENDING)
        return batch_is_out_of_work(builder) ? STEP_FULL : start_position_continue(builder);
    if (catch_up && catch_up->opening_is_due)
        subscription_write_opening_if_due(builder->log_tail, subscription, builder->out);
    if (catch_up && catch_up->caught_up_is_due && subscription->cursor >= catch_up->start)
        return write_caught_up(builder);
    if (subscription->cursor >= builder->log_tail->position)
        return conclude(builder);
    return batch_is_out_of_work(builder) ? STEP_FULL : send_next_entries(builder);
}

/* Returns false if memory runs out. */
static bool park(struct log_tail *log_tail, struct subscription *subscription, enum step step)
{
    if (!subscription_begin_catch_up(subscription))
        return false;
    log_tail->awaiting_disk_count += step == STEP_WAIT_FOR_DISK;
    log_tail_park(subscription,
                  step == STEP_WAIT_FOR_DISK ? &log_tail->awaiting_disk : &log_tail->awaiting_tail);
    return true;
}

void subscription_read_batch(struct log_tail *log_tail, struct subscription *subscription,
                             struct batch_limits limits, struct buffer *out, struct batch *result)
{
    assert(limits.bytes >= 1024);
    *result = (struct batch){0};
    if (subscription->state != SUBSCRIPTION_AWAKE)
        return;
    struct batch_builder builder = {
        .log_tail = log_tail,
        .subscription = subscription,
        .out = out,
        .start = out->length,
        .stop = limits.bytes < SIZE_MAX - out->length ? out->length + limits.bytes : SIZE_MAX,
        .work_limit = limits.work,
        .result = result,
    };
    enum step step = STEP_AGAIN;
    while (step == STEP_AGAIN && !out->failed)
        step = run_next_step(&builder);
    subscription->needs_topic_end &= !builder.has_end;
    result->live_time_us = subscription->live ? builder.first_time_us : 0;
    result->more = step == STEP_FULL;
    subscription->behind |= result->more && out->length > builder.start;
    if (step == STEP_DONE) {
        result->behind = 0;
        log_tail_put_to_sleep(log_tail, subscription);
    } else if (step == STEP_WAIT_FOR_DISK || step == STEP_WAIT_FOR_TAIL) {
        result->failed = !park(log_tail, subscription, step);
    }
    if (step == STEP_STOPPED)
        result->stopped = subscription->encoder->stops == STOPS_AT_ANYTHING ? REASON_POLL_ANSWERED
                                                                            : REASON_INTERRUPTED;
    result->failed |= step == STEP_FAILED || out->failed;
}

uint64_t subscription_behind(struct log_tail *log_tail, struct subscription *subscription)
{
    const struct catch_up *catch_up = subscription->catch_up;
    if (subscription->state == SUBSCRIPTION_ASLEEP)
        return 0;
    uint64_t count = subscription_is_mid_event(subscription);
    uint64_t after = subscription->cursor;
    if (newest_is_listed(subscription)) {
        count += catch_up->newest.count -
                 (catch_up->newest.mode == NEWEST_LIST ? catch_up->newest.next : 0);
        after = catch_up->newest.through;
    }
    struct batch_builder builder = {.log_tail = log_tail, .subscription = subscription};
    struct position_page page = {log_tail->positions, .capacity = SELECTION_PAGE_POSITIONS};
    subscription_select(&builder, false);
    if (after < log_tail->position &&
        selection_forwards(&builder.selection, after, log_tail->position, &page) == INDEX_OK)
        count += estimate_behind(&page, after, log_tail->position);
    return count;
}
