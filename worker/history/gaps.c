/* Finds the events that a subscription has missed, and reports each loss once, through its encoder.
 *
 * A loss is reported only when the index has caught up with it: the index has been read that far,
 * and holds no evicted entry. Anything that goes missing from the index after that is a new
 * loss. */
#include "worker/history/internal.h"

static void write_gap(struct batch_builder *builder, enum gap_kind kind)
{
    const struct encoder *encoder = builder->subscription->encoder;
    char id[EVENT_ID_BYTES];
    if (encoder->gap)
        encoder->gap(encoder, kind,
                     subscription_give_id(builder->log_tail, builder->subscription, id),
                     builder->out);
}

enum step gap_remove_evicted(struct batch_builder *builder)
{
    if (builder->work_left == 0)
        return STEP_FULL;
    size_t count = log_tail_remove_evicted(builder->log_tail, builder->work_left);
    builder->work_left -= count;
    return count > 0 ? STEP_AGAIN : STEP_DONE;
}

enum step gap_report(struct batch_builder *builder, bool certain)
{
    struct log_tail *log_tail = builder->log_tail;
    struct subscription *subscription = builder->subscription;
    if (batch_room(builder) < ENCODER_GAP_MAX_BYTES)
        return STEP_FULL;
    uint64_t gap_end = log_tail->position;
    if (subscription_has_snapshot_list(subscription)) {
        replay_latest_drop_evicted(log_tail, subscription);
        gap_end = subscription->catch_up->snapshot_position;
    }
    /* Move the gap's id as far forward as possible, so that a client that resumes from it is not
     * told of the same loss again. */
    selectors_merge_pending(log_tail, subscription);
    uint64_t next = position_merge_peek(&log_tail->merge);
    subscription->cursor = max_u64(subscription->cursor, next != 0 ? next - 1 : gap_end);
    write_gap(builder, certain ? GAP_EVICTED : GAP_MAYBE_EVICTED);
    builder->result->gaps_evicted++;
    return STEP_AGAIN;
}

static void report_unknown_cursor(struct batch_builder *builder)
{
    write_gap(builder, GAP_UNKNOWN_CURSOR);
    builder->subscription->unknown_cursor = false;
    builder->subscription->needs_topic_end = builder->subscription->encoder->sends_topic_ends;
    builder->result->gaps_unknown_cursor++;
}

/* The evictions that the log knows of for the subscription's selectors, and that have not been
 * reported. `through` is 0 if there are none. */
static struct log_loss find_loss(const struct log_tail *log_tail,
                                 const struct subscription *subscription)
{
    uint64_t gap_reported_through =
        subscription->catch_up ? subscription->catch_up->gap_reported_through : 0;
    uint64_t after = max_u64(subscription->cursor, gap_reported_through);
    struct log_loss all = {0};
    for (size_t i = 0; i < subscription->selector_ref_count; i++) {
        struct log_loss loss;
        if (log_reader_loss(log_tail->reader,
                            index_key_selector(subscription->selector_refs[i].key), after, &loss)) {
            all.certain |= loss.certain;
            all.through = max_u64(all.through, loss.through);
        }
    }
    return all;
}

static uint64_t count_kept_before_gap(struct log_tail *log_tail,
                                      const struct subscription *subscription)
{
    const struct catch_up *catch_up = subscription->catch_up;
    uint64_t after =
        catch_up->has_snapshot_list ? catch_up->snapshot_position : subscription->cursor;
    uint64_t count = 0;
    selectors_merge(log_tail, subscription, after);
    for (; log_tail->merge.count > 0 &&
           position_merge_peek(&log_tail->merge) <= catch_up->gap_reported_through;
         count++)
        position_merge_advance(&log_tail->merge);
    return count;
}

/* True if one of the entries counted in kept_before_gap may have been evicted. A full log evicts
 * all the time, but seldom among those entries, so the recent evictions are checked before counting
 * again. */
static bool must_recount(const struct log_tail *log_tail, const struct subscription *subscription)
{
    struct catch_up *catch_up = subscription->catch_up;
    if (!catch_up || catch_up->gap_reported_through <= subscription->cursor)
        return false;
    if (catch_up->kept_before_gap == NOT_COUNTED ||
        log_tail->evicted_count - catch_up->counted_at > RECENT_EVICTIONS)
        return true;
    for (; catch_up->counted_at < log_tail->evicted_count; catch_up->counted_at++) {
        uint64_t position = log_tail->recent_evictions[catch_up->counted_at % RECENT_EVICTIONS];
        if (position > subscription->cursor && position <= catch_up->gap_reported_through)
            return true;
    }
    return false;
}

/* Records that evictions up to `through` have been reported. Returns false if memory runs out. */
static bool note_gap_reported(struct log_tail *log_tail, struct subscription *subscription,
                              uint64_t through)
{
    if (through <= subscription->cursor)
        return true;
    struct catch_up *catch_up = subscription_begin_catch_up(subscription);
    if (!catch_up)
        return false;
    catch_up->gap_reported_through = through;
    catch_up->kept_before_gap = count_kept_before_gap(log_tail, subscription);
    catch_up->counted_at = log_tail->evicted_count;
    return true;
}

static enum step report_new_loss(struct batch_builder *builder, struct log_loss loss)
{
    enum step step = gap_report(builder, loss.certain);
    if (step == STEP_AGAIN &&
        !note_gap_reported(builder->log_tail, builder->subscription, loss.through))
        return STEP_FAILED;
    return step;
}

/* Counts the entries before the last gap again, and reports a new gap if there are fewer. */
static enum step recount(struct batch_builder *builder)
{
    struct subscription *subscription = builder->subscription;
    struct catch_up *catch_up = subscription->catch_up;
    uint64_t kept_before_gap = count_kept_before_gap(builder->log_tail, subscription);
    enum step step = STEP_DONE;
    if (catch_up->kept_before_gap != NOT_COUNTED && kept_before_gap < catch_up->kept_before_gap) {
        bool all_were_wanted =
            !subscription->deep &&
            (catch_up->has_snapshot_list || catch_up->snapshot_position <= subscription->cursor);
        step = gap_report(builder, all_were_wanted);
    }
    if (step != STEP_FULL) {
        catch_up->kept_before_gap = kept_before_gap;
        catch_up->counted_at = builder->log_tail->evicted_count;
    }
    return step;
}

enum step gap_check(struct batch_builder *builder)
{
    struct log_tail *log_tail = builder->log_tail;
    struct subscription *subscription = builder->subscription;
    if (subscription->unknown_cursor)
        report_unknown_cursor(builder);

    struct log_loss loss = find_loss(log_tail, subscription);
    if (loss.through == 0 && !must_recount(log_tail, subscription))
        return STEP_DONE;
    uint64_t needed =
        loss.through != 0 ? loss.through : subscription->catch_up->gap_reported_through;
    if (needed > log_tail->position)
        return log_tail_park(log_tail, subscription, needed) ? STEP_PARKED : STEP_FAILED;
    enum step step = gap_remove_evicted(builder);
    if (step != STEP_DONE)
        return step;
    return loss.through != 0 ? report_new_loss(builder, loss) : recount(builder);
}
