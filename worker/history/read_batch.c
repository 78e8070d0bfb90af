/* Turns a subscription's cursor into bytes: the one path of live delivery and of replay. */
#include "worker/history/internal.h"
#include "worker/api/events/json_envelope.h"

#include <assert.h>

/* How many entries one fill may skip or forget, so that it never holds the loop for long. */
#define EFFORT_PER_FILL 4096

static bool is_wanted(const struct pass *pass, const struct log_entry *entry)
{
    const struct subscription *subscription = pass->subscription;
    const struct detour *detour = subscription->detour;
    if (entry->is_end && !subscription->control)
        return false;
    if (detour && !detour->picked && entry->position <= detour->horizon)
        return latest_keeps(pass->log_tail, subscription, entry);
    return !subscription->deep || selection_first_topic(subscription, entry->topics).bytes;
}

/* Appends as much as there is room for, from *progress on. True if that was the last of it. */
static bool append_entry(struct pass *pass, const struct log_entry *entry, size_t *progress)
{
    size_t room = pass_room(pass);
    if (pass->subscription->envelope && !entry->is_end) {
        struct text topic = memchr(entry->topics.bytes, '\n', entry->topics.length)
                                ? selection_first_topic(pass->subscription, entry->topics)
                                : entry->topics;
        return envelope_append(pass->out, entry->wire, topic, room, progress);
    }
    size_t left = entry->wire.length - *progress;
    size_t length = min_u64(left, room);
    buffer_append(pass->out, entry->wire.bytes + *progress, length);
    *progress += length;
    return length == left;
}

static void note_sent(struct run *run, const struct log_entry *entry)
{
    run->told = entry->position;
    run->has_end |= entry->is_end;
    if (!entry->is_end && run->events++ == 0)
        run->first_time_us = entry->time_us;
}

static void note_passed(struct pass *pass, struct run *run, uint64_t position)
{
    struct detour *detour = pass->subscription->detour;
    if (detour && !detour->picked && position <= detour->excused)
        detour->survivors--;
    run->cursor = position;
}

static void apply_run(struct pass *pass, const struct run *run)
{
    struct subscription *subscription = pass->subscription;
    subscription->cursor = max_u64(subscription->cursor, run->cursor);
    subscription->told = max_u64(subscription->told, run->told);
    subscription->owed_end &= !run->has_end;
    if (subscription->live && pass->result->events == 0)
        pass->result->live_time_us = run->first_time_us;
    pass->result->events += run->events;
}

static enum step begin_split(struct pass *pass, uint64_t position, size_t progress)
{
    struct detour *detour = subscription_detour(pass->subscription);
    if (!detour)
        return STEP_FAILED;
    detour->split = splits_join(&pass->log_tail->splits, position);
    detour->split_progress = progress;
    return detour->split ? STEP_FULL : STEP_FAILED;
}

/* Appends the whole entry; or nothing, if a fill of its own is yet to be tried; or its start. */
static enum step send_entry(struct pass *pass, struct run *run, const struct log_entry *entry)
{
    size_t before = pass->out->length;
    bool alone = before == pass->start;
    if (!alone && entry->wire.length > pass_room(pass))
        return STEP_FULL;
    size_t progress = 0;
    if (append_entry(pass, entry, &progress)) {
        note_sent(run, entry);
        note_passed(pass, run, entry->position);
        return STEP_DONE;
    }
    if (!alone) {
        pass->out->length = before;
        return STEP_FULL;
    }
    /* The cursor passes it now: from here on, its eviction is no loss. */
    note_passed(pass, run, entry->position);
    return begin_split(pass, entry->position, progress);
}

/* An entry that the index lists is gone from the log. Forgetting it lets gap_check see that. */
static enum step meet_eviction(struct pass *pass)
{
    enum step step = gap_forget_evicted(pass);
    return step == STEP_DONE ? STEP_FAILED : step;
}

static enum step continue_split(struct pass *pass)
{
    struct detour *detour = pass->subscription->detour;
    struct split *split = detour->split;
    struct log_entry entry = split->entry;
    if (!split->copy && !log_reader_get(pass->log_tail->reader, split->node.hash, &entry))
        return meet_eviction(pass);
    if (append_entry(pass, &entry, &detour->split_progress)) {
        struct run run = {0};
        note_sent(&run, &entry);
        apply_run(pass, &run);
        splits_leave(&pass->log_tail->splits, split);
        detour->split = NULL;
    }
    return STEP_FULL;
}

/* Writes what feed.merge gives, up to `until`. STEP_AGAIN means that the next entry is gone. */
static enum step write_run(struct pass *pass, uint64_t until, struct run *run)
{
    struct merge *merge = &pass->log_tail->merge;
    for (; merge->count > 0 && merge_peek(merge) <= until; merge_advance(merge)) {
        struct log_entry entry;
        if (!log_reader_get(pass->log_tail->reader, merge_peek(merge), &entry))
            return STEP_AGAIN;
        if (is_wanted(pass, &entry)) {
            enum step step = send_entry(pass, run, &entry);
            if (step != STEP_DONE)
                return step;
        } else if (pass->effort > 0) {
            pass->effort--;
            note_passed(pass, run, entry.position);
        } else {
            return STEP_FULL;
        }
    }
    run->cursor = until;
    return STEP_DONE;
}

/* True if other subscriptions may be sent the very bytes that `key` has for this one. */
static bool is_shareable(const struct subscription *subscription, const struct index_key *key)
{
    return key && key->holders > 1 && !subscription->detour && !subscription->deep &&
           !(subscription->envelope && subscription->hold_count > 1);
}

static bool is_same_question(const struct memo_question *a, const struct memo_question *b)
{
    return a->key == b->key && a->after == b->after && a->until == b->until &&
           a->forgotten == b->forgotten && a->control == b->control && a->envelope == b->envelope;
}

/* As write_run, for a merge of `key` alone. */
static enum step write_shared_run(struct pass *pass, const struct index_key *key, uint64_t until,
                                  struct run *run)
{
    const struct subscription *subscription = pass->subscription;
    struct memo *memo = &pass->log_tail->memo;
    struct memo_question question = {
        .key = key,
        .after = merge_peek(&pass->log_tail->merge) - 1,
        .until = until,
        .forgotten = pass->log_tail->forgotten,
        .control = subscription->control,
        .envelope = subscription->envelope,
    };
    if (is_same_question(&question, &memo->question) && memo->bytes.length <= pass_room(pass)) {
        buffer_append_text(pass->out, buffer_text(&memo->bytes));
        *run = memo->run;
        return memo->complete ? STEP_DONE : STEP_FULL;
    }
    size_t before = pass->out->length;
    enum step step = write_run(pass, until, run);
    if ((step != STEP_DONE && step != STEP_FULL) || run->told == 0 || subscription->detour ||
        pass->out->failed)
        return step;
    buffer_clear(&memo->bytes);
    buffer_append(&memo->bytes, pass->out->bytes + before, pass->out->length - before);
    memo->question = memo->bytes.failed ? (struct memo_question){0} : question;
    memo->run = *run;
    memo->complete = step == STEP_DONE;
    return step;
}

static enum step send_until(struct pass *pass, uint64_t until)
{
    struct subscription *subscription = pass->subscription;
    const struct index_key *key = selection_merge_pending(pass->log_tail, subscription);
    struct run run = {0};
    enum step step = is_shareable(subscription, key) ? write_shared_run(pass, key, until, &run)
                                                     : write_run(pass, until, &run);
    apply_run(pass, &run);
    if (step != STEP_AGAIN)
        return step;
    return subscription_has_picks(subscription) ? gap_tell_loss(pass, true) : meet_eviction(pass);
}

/* Sends up to the next hole, the last pick or the end of the index, and deals with that. */
static enum step send_stretch(struct pass *pass)
{
    struct subscription *subscription = pass->subscription;
    bool picked = subscription_has_picks(subscription);
    uint64_t until = picked ? subscription->detour->horizon : pass->log_tail->position;
    uint64_t first = 0;
    uint64_t last = 0;
    bool lost_range =
        subscription->cursor < until &&
        log_reader_next_lost_range(pass->log_tail->reader, subscription->cursor, &first, &last) &&
        first <= until;
    enum step step = send_until(pass, lost_range ? first - 1 : until);
    if (step != STEP_DONE)
        return step;
    if (lost_range)
        return gap_tell_loss(pass, false);
    if (!picked)
        return STEP_DONE;
    subscription->detour->picked = false;
    return STEP_AGAIN;
}

/* Its topics may have been finished just before its starting point, unknown to the index then. The
 * stream is about to close, and the client must hear why. */
static enum step return_for_ends(struct pass *pass)
{
    struct subscription *subscription = pass->subscription;
    if (!subscription->owed_end || !selection_is_finished(subscription))
        return STEP_DONE;
    subscription->owed_end = false;
    subscription_end_detour(pass->log_tail, subscription);
    return latest_start(pass->log_tail, subscription, true) ? STEP_AGAIN : STEP_FAILED;
}

static enum step take_step(struct pass *pass)
{
    if (subscription_is_split(pass->subscription))
        return continue_split(pass);
    enum step step = gap_check(pass);
    if (step == STEP_DONE)
        step = send_stretch(pass);
    return step == STEP_DONE ? return_for_ends(pass) : step;
}

void subscription_fill(struct log_tail *log_tail, struct subscription *subscription, size_t limit,
                       struct buffer *out, struct fill *result)
{
    assert(limit >= 1024);
    *result = (struct fill){0};
    if (subscription->state == SUBSCRIPTION_AWAKE) {
        struct pass pass = {
            .log_tail = log_tail,
            .subscription = subscription,
            .out = out,
            .start = out->length,
            .stop = limit < SIZE_MAX - out->length ? out->length + limit : SIZE_MAX,
            .effort = EFFORT_PER_FILL,
            .result = result,
        };
        enum step step = STEP_AGAIN;
        while (step == STEP_AGAIN && !out->failed)
            step = take_step(&pass);
        result->failed = step == STEP_FAILED || out->failed;
        if (result->failed)
            return;
        result->more = step == STEP_FULL;
        if (step == STEP_DONE)
            log_tail_put_to_sleep(log_tail, subscription);
    }
    result->behind = subscription_behind(log_tail, subscription);
    result->finished =
        subscription->state == SUBSCRIPTION_ASLEEP && selection_is_finished(subscription);
}
