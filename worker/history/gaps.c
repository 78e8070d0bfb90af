/* Finds the events that a subscription has missed, and reports them in as few gaps as it can.
 *
 * A gap is first *noted*, which makes it pending. It is *written* just before the next thing that
 * is sent. Losses that are found meanwhile join it, and its id is as late as possible, so that a
 * client that resumes from it is not told again.
 *
 * For each kind of loss, the topic index has only the last position that a selector has lost; see
 * struct topic_loss. Say that the cursor is 10, and the selector's events up to 50 are evicted:
 *
 * 1. gap_check notes a gap, and sets gap.covered to 50.
 * 2. gap_write writes it. It records the committed position in gap.written_at, and how far eviction
 *    has come in gap.evicted_then.
 * 3. The cursor walks on from 10, because events of other topics or classes may still be there. An
 *    entry up to 50 that is missing needs a second gap only if it was lost after step 2.
 *    gap_check_covered and the gap_note_* functions decide that from what step 2 recorded.
 * 4. After 50, gap_check asks the index again.
 *
 * A gap is GAP_EVICTED if an event for this subscription is known to be lost, and otherwise
 * GAP_MAYBE_EVICTED. A replay is not told of what was deleted or trimmed before it opened:
 * start_position.c puts those losses in gap.ignored.
 *
 * A client that reads more slowly than events are evicted would get a gap before every batch. When
 * eviction overtakes it repeatedly, it therefore skips ahead in that retention class. */
#include "worker/history/internal.h"

#define OVERTAKEN_BEFORE_SKIPPING 2

enum step gap_note(struct batch_builder *builder, enum gap_kind kind, uint64_t through)
{
    struct catch_up *catch_up = subscription_begin_catch_up(builder->subscription);
    if (!catch_up)
        return STEP_FAILED;
    struct gap_state *gap = &catch_up->gap;
    if (!gap->is_pending || gap->kind == GAP_MAYBE_EVICTED)
        gap->kind = kind;
    gap->is_pending = true;
    gap->covered = max_u64(gap->covered, through);
    builder->is_shareable = false;
    return STEP_DONE;
}

/* True if eviction has passed the cursor in the list that the subscription last sent from. */
static bool is_overtaken(const struct batch_builder *builder)
{
    const struct log_reader *log = builder->log_tail->log;
    const struct gap_state *gap = &builder->subscription->catch_up->gap;
    return gap->has_sent_since && !log_reader_list_keeps(log, gap->last_sent_list) &&
           log_reader_evicted_through(log, gap->last_sent_list) > builder->subscription->cursor;
}

/* Call this before noting a gap for evictions. Returns the position up to which the subscription
 * now skips entries, which is halfway from the oldest retained entry to the log's end; or 0. */
static uint64_t skip_ahead_if_overtaken(struct batch_builder *builder)
{
    const struct log_tail *log_tail = builder->log_tail;
    struct catch_up *catch_up = builder->subscription->catch_up;
    if (!catch_up || catch_up->gap.is_pending || !builder->subscription->encoder->gap ||
        !is_overtaken(builder))
        return 0;
    struct gap_state *gap = &catch_up->gap;
    if (gap->overtaken_count < OVERTAKEN_BEFORE_SKIPPING) {
        gap->overtaken_count++;
        return 0;
    }
    uint64_t evicted = log_reader_evicted_through(log_tail->log, gap->last_sent_list);
    gap->skipped_list = gap->last_sent_list;
    gap->skipped_through = evicted + (max_u64(log_tail->position, evicted) - evicted) / 2;
    return gap->skipped_through;
}

bool gap_skips(const struct subscription *subscription, const struct log_entry *entry)
{
    const struct catch_up *catch_up = subscription->catch_up;
    return catch_up && entry->position <= catch_up->gap.skipped_through &&
           entry->record->list_index == catch_up->gap.skipped_list;
}

/* Returns a loss's position if that is after both limits, and otherwise 0. */
static uint64_t if_after(uint64_t position, uint64_t after, uint64_t ignored)
{
    return position > max_u64(after, ignored) ? position : 0;
}

/* A deletion whose record is at or before this position needs no further gap: it preceded the last
 * gap, or the replay. */
static uint64_t deletions_settled(const struct subscription *subscription)
{
    const struct catch_up *catch_up = subscription->catch_up;
    return catch_up ? max_u64(catch_up->gap.written_at, catch_up->is_replay ? catch_up->start : 0)
                    : 0;
}

/* If there has been a deletion that still needs a gap, returns the last position that it may have
 * hidden, and otherwise 0. loss->erased alone does not show such a deletion: it is the highest
 * hidden position, and stays the same when a topic with only earlier entries is deleted. */
static uint64_t newly_erased_through(const struct subscription *subscription,
                                     const struct topic_loss *loss)
{
    if (subscription->reports_deletions || loss->erased_by <= deletions_settled(subscription))
        return 0;
    return max_u64(loss->erased, subscription->has_deep_wildcard ? loss->forgotten : 0);
}

/* An event that max_events has hidden can be sent for as long as the log has it, so only those up
 * to `gone_through` matter here. This leaves loss->trimmed set if they are a certain gap, moves it
 * to loss->uncertain if they may be one, and otherwise clears it. */
static void judge_trimmed(const struct subscription *subscription, const struct gap_state *gap,
                          uint64_t after, uint64_t gone_through, struct topic_loss *loss)
{
    uint64_t gone = min_u64(loss->trimmed, gone_through);
    if (!if_after(gone, after, gap->ignored.trimmed)) {
        loss->trimmed = 0;
    } else if (newest_would_conflate(subscription)) {
        /* A trimmed event has a successor, so it is no loss. Before the newest events have been
         * listed, it stays in `loss` only to make gap_check list them. */
        if (newest_is_listed(subscription))
            loss->trimmed = 0;
    } else if (!subscription->catch_up ||
               !if_after(subscription->catch_up->start_trimmed, after, gap->ignored.trimmed)) {
        /* Events that were trimmed while the stream was open are lost only if they are also gone.
         */
        loss->uncertain = max_u64(loss->uncertain, gone);
        loss->trimmed = 0;
    }
}

/* Reads the selection's losses, and clears those that need no new gap: the cursor has passed them,
 * a gap covers them, or they preceded the replay. `forgotten` is merged into `uncertain`. Hidden
 * entries after `gone_through` are still in the log, and send_entries.c judges each of them. */
static enum step find_new_loss(struct batch_builder *builder, uint64_t gone_through,
                               struct topic_loss *loss)
{
    static const struct gap_state none;
    const struct subscription *subscription = builder->subscription;
    const struct gap_state *gap = subscription->catch_up ? &subscription->catch_up->gap : &none;
    uint64_t after = max_u64(subscription->cursor, gap->covered);
    enum step step = batch_lookup(builder, builder->selection.count,
                                  selection_loss(&builder->selection, after, false, loss));
    if (step != STEP_DONE)
        return step;
    uint64_t newly_erased = newly_erased_through(subscription, loss);
    /* A list of newest events names only events that were retained when it was made. If one of
     * those is evicted, that happened after the replay opened, so `ignored` does not apply. */
    loss->evicted =
        if_after(loss->evicted, after, newest_is_listed(subscription) ? 0 : gap->ignored.evicted);
    /* The index gives a deep wildcard's hidden events as forgotten, so these count only once
     * entries after the cursor are gone. */
    if (subscription->has_deep_wildcard && gone_through <= after)
        loss->forgotten = 0;
    loss->uncertain = max_u64(if_after(loss->uncertain, after, gap->ignored.uncertain),
                              if_after(loss->forgotten, after, gap->ignored.forgotten));
    /* `ignored` would hide this new deletion below, so make it an uncertain gap. */
    if (newly_erased <= gap->ignored.erased)
        loss->uncertain =
            max_u64(loss->uncertain, if_after(min_u64(newly_erased, gone_through), after, 0));
    judge_trimmed(subscription, gap, after, gone_through, loss);
    /* A wildcard's deletion reaches the rows gradually, so `erased` can rise after its gap was
     * written. It counts only if some deletion is newer than that gap. */
    if (subscription->reports_deletions ||
        max_u64(loss->erased, topic_reader_last_deletion(builder->log_tail->topics)) <=
            deletions_settled(subscription))
        loss->erased = 0;
    loss->erased = if_after(loss->erased, after, gap->ignored.erased);
    return STEP_DONE;
}

/* The index names only the last deleted event. If the subscription still gets that one under
 * another of its topics, an earlier one may or may not have been lost. */
static enum step make_erased_uncertain_if_readable(struct batch_builder *builder,
                                                   struct topic_loss *loss)
{
    struct log_entry entry;
    struct text topic;
    batch_charge(builder, 1);
    enum selected selected = selection_read(&builder->selection, loss->erased, &entry, &topic);
    if (selected == SELECTED_READABLE || selected == SELECTED_TRIMMED) {
        loss->uncertain = max_u64(loss->uncertain, loss->erased);
        loss->erased = 0;
    }
    return selected == SELECTED_RETRY ? STEP_WAIT_FOR_DISK : STEP_DONE;
}

enum step gap_check(struct batch_builder *builder, uint64_t gone_through)
{
    struct subscription *subscription = builder->subscription;
    struct topic_loss loss;
    enum step step = find_new_loss(builder, gone_through, &loss);
    if (gone_through <= subscription->cursor)
        loss.erased = 0;
    if (step == STEP_DONE && loss.erased > 0)
        step = make_erased_uncertain_if_readable(builder, &loss);
    uint64_t certain = max_u64(loss.evicted, max_u64(loss.trimmed, loss.erased));
    if (step != STEP_DONE || max_u64(certain, loss.uncertain) == 0)
        return step;
    builder->is_shareable = false;
    if (certain > 0 && newest_would_conflate(subscription) && !newest_is_listed(subscription)) {
        /* Only the loss of a topic's newest event is a gap, and the topics' rows show that. */
        if (builder->log_tail->position < certain)
            return STEP_WAIT_FOR_TAIL;
        if (!subscription_begin_catch_up(subscription))
            return STEP_FAILED;
        newest_begin(builder->log_tail, &subscription->catch_up->newest,
                     builder->log_tail->position, NEWEST_SCAN);
        return STEP_AGAIN;
    }
    if (loss.evicted > 0)
        certain = max_u64(certain, skip_ahead_if_overtaken(builder));
    return gap_note(builder, certain > 0 ? GAP_EVICTED : GAP_MAYBE_EVICTED,
                    max_u64(certain, loss.uncertain));
}

/* True if eviction in this segment list has passed the position since the last gap was written. */
static bool was_evicted_since_gap(const struct batch_builder *builder, unsigned list,
                                  uint64_t position)
{
    return builder->subscription->catch_up->gap.evicted_then[list] < position &&
           log_reader_evicted_through(builder->log_tail->log, list) >= position;
}

/* Call this for a missing entry that the last gap covers. It notes an uncertain gap if a selected
 * topic has had an eviction for its tenant since. */
static enum step check_tenant_evictions(struct batch_builder *builder)
{
    const struct gap_state *gap = &builder->subscription->catch_up->gap;
    if (gap->is_pending || gap->written_at == 0 ||
        topic_reader_tenant_evictions(builder->log_tail->topics) == gap->tenant_evictions_then)
        return STEP_DONE;
    for (size_t i = 0; i < builder->selection.count; i++) {
        struct topic_row row;
        enum step step = batch_read_row(builder, builder->selection.selectors[i], &row);
        if (step != STEP_DONE)
            return step;
        if (row.tenant_eviction > gap->tenant_evictions_then)
            return gap_note(builder, GAP_MAYBE_EVICTED, 0);
    }
    return STEP_DONE;
}

/* Notes an uncertain gap if a deletion since the last gap may have hidden `first` or later. */
static enum step check_covered_deletions(struct batch_builder *builder, uint64_t first)
{
    const struct subscription *subscription = builder->subscription;
    if (topic_reader_last_deletion(builder->log_tail->topics) <= deletions_settled(subscription))
        return STEP_DONE;
    struct topic_loss loss;
    enum step step = batch_lookup(builder, builder->selection.count,
                                  selection_loss(&builder->selection, first - 1, false, &loss));
    return step == STEP_DONE && newly_erased_through(subscription, &loss) > 0
               ? gap_note(builder, GAP_MAYBE_EVICTED, 0)
               : step;
}

enum step gap_check_covered(struct batch_builder *builder, uint64_t first, uint64_t last)
{
    const struct subscription *subscription = builder->subscription;
    const struct gap_state *gap = &subscription->catch_up->gap;
    if (gap->is_pending || gap->written_at == 0)
        return STEP_DONE;
    /* The entries are gone, so their segment lists are unknown. If eviction in any list has passed
     * one of these positions since the last gap, an entry may have been lost after it. */
    for (unsigned list = 0; list < LOG_SEGMENT_LISTS; list++) {
        if (was_evicted_since_gap(builder, list,
                                  max_u64(first, min_u64(gap->evicted_then[list] + 1, last))))
            return gap_note(builder, GAP_MAYBE_EVICTED, skip_ahead_if_overtaken(builder));
    }
    enum step step = check_covered_deletions(builder, first);
    return step == STEP_DONE && !gap->is_pending ? check_tenant_evictions(builder) : step;
}

enum step gap_check_uncertain(struct batch_builder *builder)
{
    struct topic_loss loss;
    enum step step = find_new_loss(builder, 0, &loss);
    if (step != STEP_DONE || loss.uncertain == 0)
        return step;
    return gap_note(builder, GAP_MAYBE_EVICTED, loss.uncertain);
}

enum step gap_note_evicted(struct batch_builder *builder, const struct log_entry *entry)
{
    const struct catch_up *catch_up = builder->subscription->catch_up;
    if (catch_up && entry->position <= catch_up->gap.covered &&
        !was_evicted_since_gap(builder, entry->record->list_index, entry->position))
        return check_tenant_evictions(builder);
    return gap_note(builder, GAP_EVICTED, 0);
}

enum step gap_note_deletion(struct batch_builder *builder, uint64_t deletion)
{
    const struct catch_up *catch_up = builder->subscription->catch_up;
    return catch_up && deletion <= catch_up->gap.written_at ? STEP_DONE
                                                            : gap_note(builder, GAP_EVICTED, 0);
}

enum step gap_note_erased_topic(struct batch_builder *builder, const struct topic_row *row)
{
    const struct gap_state *gap = &builder->subscription->catch_up->gap;
    if (row->deleted <= gap->written_at || (gap->is_pending && gap->kind != GAP_MAYBE_EVICTED))
        return STEP_DONE;
    struct topic_loss loss = {.erased = row->erased};
    enum step step = make_erased_uncertain_if_readable(builder, &loss);
    return step == STEP_DONE
               ? gap_note(builder, loss.erased > 0 ? GAP_EVICTED : GAP_MAYBE_EVICTED, 0)
               : step;
}

enum step gap_check_lost_range(struct batch_builder *builder, uint64_t *until)
{
    struct subscription *subscription = builder->subscription;
    const struct catch_up *catch_up = subscription->catch_up;
    const struct log_reader *log = builder->log_tail->log;
    uint64_t after = max_u64(subscription->cursor, catch_up ? catch_up->gap.lost_ranges_passed : 0);
    uint64_t first, last;
    bool in_replay = catch_up && catch_up->is_replay && after < catch_up->start;
    if (!(in_replay ? log_reader_next_recent_lost_range
                    : log_reader_next_lost_range)(log, after, &first, &last))
        return STEP_DONE;
    if (first > subscription->cursor + 1) {
        *until = min_u64(*until, first - 1);
        return STEP_DONE;
    }
    batch_charge(builder, 1);
    if (gap_note(builder, GAP_MAYBE_EVICTED, 0) != STEP_DONE)
        return STEP_FAILED;
    subscription->catch_up->gap.lost_ranges_passed = last;
    return STEP_AGAIN;
}

/* Records how far eviction has come, so that later evictions can be told from those before. */
static void note_eviction_progress(struct batch_builder *builder)
{
    struct gap_state *gap = &builder->subscription->catch_up->gap;
    for (unsigned list = 0; list < LOG_SEGMENT_LISTS; list++)
        gap->evicted_then[list] = log_reader_evicted_through(builder->log_tail->log, list);
    gap->tenant_evictions_then = topic_reader_tenant_evictions(builder->log_tail->topics);
}

void gap_ignore_losses(struct batch_builder *builder, uint64_t through)
{
    struct catch_up *catch_up = builder->subscription->catch_up;
    note_eviction_progress(builder);
    catch_up->gap.covered = through;
    catch_up->gap.written_at = catch_up->start;
}

/* Makes the pending gap also cover what has been lost since it was noted. */
static enum step extend_gap(struct batch_builder *builder, struct gap_state *gap)
{
    struct topic_loss loss;
    subscription_select(builder, true);
    enum step step = find_new_loss(builder, 0, &loss);
    if (step != STEP_DONE)
        return step;
    gap->covered =
        max_u64(max_u64(gap->covered, loss.erased), max_u64(loss.evicted, loss.uncertain));
    gap->covered = max_u64(gap->covered, builder->subscription->catch_up->start_trimmed);
    bool needs_every_event =
        !builder->subscription->conflates && !newest_is_active(builder->subscription);
    if (loss.evicted > 0 && needs_every_event && gap->kind == GAP_MAYBE_EVICTED)
        gap->kind = GAP_EVICTED;
    return STEP_DONE;
}

enum step gap_write(struct batch_builder *builder)
{
    struct subscription *subscription = builder->subscription;
    if (!subscription->catch_up || !subscription->catch_up->gap.is_pending)
        return STEP_DONE;
    if (subscription->encoder->stops != STOPS_NEVER)
        return STEP_STOPPED;
    if (batch_room(builder) < ENCODER_GAP_MAX_BYTES)
        return STEP_FULL;
    struct gap_state *gap = &subscription->catch_up->gap;
    /* Read these first: what is evicted from here on counts as a later loss. */
    note_eviction_progress(builder);
    enum step step = extend_gap(builder, gap);
    if (step != STEP_DONE)
        return step;
    const struct encoder *encoder = subscription->encoder;
    char id[EVENT_ID_BYTES];
    if (encoder->gap)
        encoder->gap(encoder, gap->kind, subscription_give_id(builder->log_tail, subscription, id),
                     builder->out);
    if (gap->kind == GAP_UNKNOWN_CURSOR)
        builder->result->gaps_unknown_cursor++;
    else
        builder->result->gaps_evicted++;
    builder->result->gap_position = max_u64(max_u64(gap->covered, gap->lost_ranges_passed),
                                            max_u64(gap->skipped_through, subscription->cursor));
    gap->is_pending = false;
    gap->has_sent_since = false;
    gap->written_at = log_reader_committed(builder->log_tail->log);
    gap->was_written = true;
    return encoder->needs_whole_topics ? STEP_STOPPED : STEP_DONE;
}
