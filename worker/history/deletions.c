/* Reports deletions to the subscriptions that asked for them.
 *
 * A deletion that one of the selectors covers is among their positions, like an event. A wider one
 * is not, so the topic index is asked for the last deletion that covers each selector. */
#include "shm/log/segment_table.h"
#include "worker/history/internal.h"

/* A deletion under a wildcard is known only from its record, and those are evicted too. */
static enum step check_evicted_deletions(struct batch_builder *builder, uint64_t after)
{
    const struct catch_up *catch_up = builder->subscription->catch_up;
    uint64_t evicted = log_reader_evicted_through(builder->log_tail->log, LOG_DELETION_LIST);
    if (evicted <= max_u64(after, catch_up ? catch_up->gap.covered : 0))
        return STEP_DONE;
    for (size_t i = 0; i < builder->selection.count; i++) {
        struct text selector = builder->selection.selectors[i];
        struct topic_row row = {0};
        enum step step =
            selector_is_wildcard(selector) ? batch_read_row(builder, selector, &row) : STEP_DONE;
        if (step != STEP_DONE)
            return step;
        if (row.erased > 0)
            return gap_note(builder, GAP_MAYBE_EVICTED, evicted);
    }
    return STEP_DONE;
}

/* A replay shows no deletion from before it opened. */
static uint64_t reported_after(const struct subscription *subscription)
{
    const struct catch_up *catch_up = subscription->catch_up;
    return max_u64(subscription->cursor, catch_up && catch_up->is_replay ? catch_up->start : 0);
}

enum step deletions_find_next(struct batch_builder *builder, uint64_t *position)
{
    uint64_t after = reported_after(builder->subscription);
    *position = 0;
    for (size_t i = 0; i < builder->selection.count; i++) {
        uint64_t deleted = 0;
        enum step step =
            batch_lookup(builder, 1,
                         topic_reader_deletion(builder->log_tail->topics,
                                               builder->selection.selectors[i], after, &deleted));
        if (step != STEP_DONE)
            return step;
        if (deleted > 0 && (*position == 0 || deleted < *position))
            *position = deleted;
    }
    return check_evicted_deletions(builder, after);
}

/* One deletion may need a notice for each selector. Each is held back until the next is known,
 * because only the last may have the deletion's id: a client that is cut off between them must be
 * sent them again. */
struct notices {
    struct batch_builder *builder;
    size_t count;
    struct text held;
};

static enum step write_held(struct notices *notices, bool is_last)
{
    struct batch_builder *builder = notices->builder;
    struct subscription *subscription = builder->subscription;
    struct catch_up *catch_up = subscription->catch_up;
    if (notices->count <= catch_up->deletions_written)
        return STEP_DONE;
    enum step step = gap_write(builder);
    if (step != STEP_DONE)
        return step;
    if (builder->out->length > builder->start &&
        batch_room(builder) < ENCODER_GAP_MAX_BYTES + 2 * notices->held.length)
        return STEP_FULL;
    char id[EVENT_ID_BYTES];
    subscription->cursor += is_last;
    subscription->encoder->deleted(subscription->encoder, notices->held,
                                   subscription_give_id(builder->log_tail, subscription, id),
                                   builder->out);
    catch_up->deletions_written++;
    return subscription->encoder->needs_whole_topics ? STEP_STOPPED : STEP_DONE;
}

static enum step add_notice(struct notices *notices, struct text selector)
{
    enum step step = write_held(notices, false);
    notices->held = selector;
    notices->count++;
    return step;
}

static enum step add_notices_for(struct notices *notices, struct text deleted)
{
    const struct selection *selection = &notices->builder->selection;
    if (selection_covers(selection, deleted))
        return add_notice(notices, deleted);
    enum step step = STEP_DONE;
    for (size_t i = 0; step == STEP_DONE && i < selection->count; i++) {
        if (selector_covers(deleted, selection->selectors[i]))
            step = add_notice(notices, selection->selectors[i]);
    }
    return step;
}

/* Without the deletion's record, the index still says which selectors it covered. */
static enum step add_notices_from_index(struct notices *notices, uint64_t position)
{
    struct batch_builder *builder = notices->builder;
    enum step step = STEP_DONE;
    for (size_t i = 0; step == STEP_DONE && i < builder->selection.count; i++) {
        struct text selector = builder->selection.selectors[i];
        uint64_t deleted = 0;
        step = batch_lookup(
            builder, 1,
            topic_reader_deletion(builder->log_tail->topics, selector, position - 1, &deleted));
        if (step == STEP_DONE && deleted == position)
            step = add_notice(notices, selector);
    }
    return step;
}

enum step deletions_send(struct batch_builder *builder)
{
    struct subscription *subscription = builder->subscription;
    uint64_t position = subscription->cursor + 1;
    if (position <= reported_after(subscription))
        return STEP_DONE;
    if (subscription->encoder->stops != STOPS_NEVER)
        return STEP_STOPPED;
    if (!subscription_begin_catch_up(subscription))
        return STEP_FAILED;
    subscription_select(builder, true);
    batch_charge(builder, 1 + builder->selection.count / 16);
    struct log_entry entry;
    enum log_step read = log_reader_read(builder->log_tail->log, position, &entry);
    if (read == LOG_RETRY)
        return STEP_WAIT_FOR_DISK;
    struct notices notices = {.builder = builder};
    enum step step = read == LOG_ENTRY ? STEP_DONE : add_notices_from_index(&notices, position);
    struct text rest = read == LOG_ENTRY ? entry.topics : TEXT_ABSENT;
    for (struct text deleted; step == STEP_DONE && text_split(&rest, '\n', &deleted);)
        step = add_notices_for(&notices, deleted);
    if (step == STEP_DONE)
        step = write_held(&notices, true);
    if (step == STEP_DONE) {
        subscription->cursor = position;
        subscription->catch_up->deletions_written = 0;
    }
    return step;
}
