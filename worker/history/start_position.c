/* Decides where a subscription starts: after its cursor, at the end of the log, or at the start of
 * a replay. Anything that reads the topic index is a stage, which batches work on in turn. */
#include "base/util/clock.h"
#include "worker/history/internal.h"

/* In a cluster, a client's cursor may be ahead of this node's log. It counts as unknown if it is
 * still ahead once the log holds all that the cluster had this long after the stream opened. The
 * delay lets the nodes agree on one Redis server after a failover. */
#define AHEAD_TIMEOUT_MS 1000
/* A node that has not been known to have all of its cluster's events for this long is lagging. */
#define LAGGING_MS 500

static void start_replay(struct subscription *subscription)
{
    subscription->catch_up->is_replay = true;
    subscription->cursor = 0;
}

static void start_after_cursor(struct subscription *subscription, uint64_t position)
{
    subscription->cursor = subscription->client_position = position;
    subscription->behind = true;
}

static void start_after_unknown_cursor(struct subscription *subscription)
{
    struct catch_up *catch_up = subscription->catch_up;
    catch_up->gap.is_pending = true;
    catch_up->gap.kind = GAP_UNKNOWN_CURSOR;
    if (subscription->conflates && catch_up->replay == REPLAY_LATEST)
        start_replay(subscription);
    else
        subscription->needs_topic_end = subscription->encoder->sends_topic_ends;
}

static void resume(struct log_tail *log_tail, struct subscription *subscription, struct text id)
{
    struct catch_up *catch_up = subscription->catch_up;
    uint64_t position = 0;
    enum log_cursor kind = log_reader_resolve(log_tail->log, id, &position);
    if (kind == CURSOR_KNOWN) {
        start_after_cursor(subscription, position);
    } else if (kind == CURSOR_AHEAD && id.length <= EVENT_ID_BYTES) {
        catch_up->cursor_id_length = (uint8_t)text_copy(catch_up->cursor_id, id).length;
        log_tail_park(subscription, &log_tail->awaiting_cursor);
    } else {
        start_after_unknown_cursor(subscription);
    }
}

bool start_position_try_cursor(struct log_tail *log_tail, struct catch_up *catch_up)
{
    struct subscription *subscription = catch_up->subscription;
    /* A node that lags behind its cluster cannot know that an id does not exist. If it reported the
     * cursor as unknown, it would repeat events that the client already has as it caught up. */
    uint64_t known_ms = min_u64(log_tail->now_ms, log_reader_complete_ms(log_tail->log));
    uint64_t position = 0;
    enum log_cursor kind = log_reader_resolve(
        log_tail->log, (struct text){catch_up->cursor_id, catch_up->cursor_id_length}, &position);
    if (kind == CURSOR_AHEAD && known_ms < catch_up->opened_ms + AHEAD_TIMEOUT_MS)
        return false;
    catch_up->start = log_reader_committed(log_tail->log);
    if (kind == CURSOR_KNOWN) {
        start_after_cursor(subscription, position);
    } else {
        /* Do not start earlier than this: the client may already have some of the entries that
         * arrived while it waited. */
        subscription->cursor = max_u64(subscription->cursor, position);
        start_after_unknown_cursor(subscription);
    }
    return true;
}

static bool is_lagging(const struct log_tail *log_tail, uint64_t now_ms)
{
    return log_reader_is_clustered(log_tail->log) &&
           clock_since(now_ms, log_reader_complete_ms(log_tail->log)) > LAGGING_MS;
}

bool start_position_begin(struct log_tail *log_tail, struct subscription *subscription,
                          const struct subscribe_options *options, uint64_t now_ms)
{
    subscription->cursor = log_reader_committed(log_tail->log);
    subscription->live = options->cursor.length == 0 && options->replay == REPLAY_NONE;
    subscription->needs_topic_end = subscription->live && options->encoder->sends_topic_ends;
    bool skips_backlog = subscription->live && is_lagging(log_tail, now_ms);
    if (subscription->live && !skips_backlog && !options->reports_caught_up)
        return true;

    struct catch_up *catch_up = subscription_begin_catch_up(subscription);
    if (!catch_up)
        return false;
    catch_up->stage = STAGE_LOSSES;
    catch_up->opened_ms = now_ms;
    catch_up->start = subscription->cursor;
    catch_up->replay = options->replay;
    catch_up->events_to_find = options->replay_count;
    catch_up->caught_up_is_due = options->reports_caught_up;
    if (options->cursor.length > 0) {
        resume(log_tail, subscription, options->cursor);
    } else if (options->replay != REPLAY_NONE) {
        start_replay(subscription);
    } else if (skips_backlog) {
        catch_up->opened_wall_us = clock_wall_us();
        log_tail_park(subscription, &log_tail->awaiting_backlog);
    }
    return true;
}

/* Finds a position before the selection's first readable entry. Starting there instead of at 0
 * saves walking hidden entries, and gives a new topic's client a cursor that predates no loss. */
static enum step find_oldest_readable(struct batch_builder *builder, uint64_t *after)
{
    *after = builder->subscription->catch_up->start;
    for (size_t i = 0; *after > 0 && i < builder->selection.count; i++) {
        struct text selector = builder->selection.selectors[i];
        struct topic_row row;
        enum step step = batch_read_row(builder, selector, &row);
        if (step != STEP_DONE)
            return step;
        if (selector_is_wildcard(selector))
            *after = 0;
        else if (row.created > 0 || row.evicted > 0)
            *after = min_u64(*after, max_u64(max_u64(row.created, row.first_readable), 1) - 1);
    }
    if (*after > 0)
        return STEP_DONE;
    uint64_t deleted = 0;
    enum step step = batch_lookup(builder, builder->selection.count,
                                  selection_deleted_through(&builder->selection, &deleted));
    /* A deletion since the start must still be reported. */
    if (deleted <= builder->subscription->catch_up->start)
        *after = deleted;
    return step;
}

/* A replay of everything must start before each loss that it has to report. */
static uint64_t before_reported_losses(const struct batch_builder *builder,
                                       const struct topic_loss *loss, uint64_t after)
{
    uint64_t passed = builder->subscription->catch_up->gap.lost_ranges_passed;
    uint64_t first, last;
    if (log_reader_next_recent_lost_range(builder->log_tail->log, passed, &first, &last))
        after = min_u64(after, first - 1);
    if (loss->evicted > loss->trimmed)
        after = min_u64(after, loss->evicted - 1);
    return loss->uncertain > 0 ? min_u64(after, loss->uncertain - 1) : after;
}

static enum step position_replay(struct batch_builder *builder, struct topic_loss loss)
{
    struct subscription *subscription = builder->subscription;
    struct catch_up *catch_up = subscription->catch_up;
    uint64_t after = 0;
    enum step step =
        catch_up->replay == REPLAY_LATEST ? STEP_DONE : find_oldest_readable(builder, &after);
    if (step != STEP_DONE)
        return step;
    /* The index may be ahead, and what it shows after the start was lost while the stream was open.
     */
    catch_up->gap.ignored = (struct topic_loss){
        .trimmed = catch_up->start_trimmed,
        .erased = min_u64(loss.erased, catch_up->start),
        /* A deep wildcard's deleted events are given as forgotten, so later ones must count. */
        .forgotten = subscription->has_deep_wildcard ? min_u64(loss.forgotten, catch_up->start)
                                                     : catch_up->start,
    };
    if (catch_up->replay == REPLAY_ALL) {
        after = before_reported_losses(builder, &loss, after);
    } else {
        uint64_t evicted =
            subscription->has_deep_wildcard ? max_u64(loss.evicted, loss.uncertain) : loss.evicted;
        catch_up->gap.ignored.evicted = min_u64(evicted, catch_up->start);
        catch_up->gap.ignored.uncertain = min_u64(loss.uncertain, catch_up->start);
    }
    if (catch_up->replay == REPLAY_LAST)
        gap_ignore_losses(builder, catch_up->gap.ignored.evicted);
    subscription->cursor = after;
    if (subscription->encoder->needs_whole_topics && loss.trimmed > loss.erased)
        return gap_note(builder, GAP_EVICTED, 0);
    return STEP_DONE;
}

static void enter_last_stage(struct log_tail *log_tail, struct catch_up *catch_up)
{
    catch_up->stage = STAGE_SENDING;
    if (catch_up->is_replay && catch_up->replay == REPLAY_LAST) {
        catch_up->stage = STAGE_COUNT_BACK;
        catch_up->counted_after = catch_up->start;
    } else if (catch_up->is_replay && catch_up->replay == REPLAY_LATEST) {
        catch_up->stage = STAGE_NEWEST;
        newest_begin(log_tail, &catch_up->newest, catch_up->start, NEWEST_SCAN);
    }
}

/* A lost range may have held the newest event of any topic that has had none since. A wildcard
 * always selects such a topic: one whose only event was in the range. */
static enum step note_lost_newest_events(struct batch_builder *builder)
{
    struct catch_up *catch_up = builder->subscription->catch_up;
    const struct log_reader *log = builder->log_tail->log;
    uint64_t first, last;
    if (!log_reader_next_recent_lost_range(log, catch_up->gap.lost_ranges_passed, &first, &last))
        return STEP_DONE;
    for (size_t i = 0; !catch_up->is_incomplete && i < builder->selection.count; i++) {
        struct text selector = builder->selection.selectors[i];
        struct topic_row row;
        enum step step = batch_read_row(builder, selector, &row);
        if (step != STEP_DONE)
            return step;
        catch_up->is_incomplete =
            selector_is_wildcard(selector) ||
            log_reader_next_recent_lost_range(log, row.last_event, &first, &last);
    }
    return STEP_DONE;
}

static enum step note_earlier_losses(struct batch_builder *builder)
{
    struct catch_up *catch_up = builder->subscription->catch_up;
    struct topic_loss loss;
    enum step step = batch_lookup(builder, builder->selection.count,
                                  selection_loss(&builder->selection, 0, true, &loss));
    if (step != STEP_DONE)
        return step;
    /* The index gives a deep wildcard's hidden events as forgotten. */
    if (builder->subscription->has_deep_wildcard) {
        loss.trimmed = max_u64(loss.trimmed, loss.forgotten);
        loss.erased = max_u64(loss.erased, loss.forgotten);
    }
    catch_up->start_trimmed = min_u64(loss.trimmed, catch_up->start);
    catch_up->gap.lost_ranges_passed = max_u64(loss.first, 1) - 1;
    if (catch_up->caught_up_is_due)
        step = note_lost_newest_events(builder);
    if (step == STEP_DONE && catch_up->is_replay)
        step = position_replay(builder, loss);
    if (step != STEP_DONE)
        return step;
    /* The scan for replay=latest finds the evicted topics by itself. */
    bool scans = catch_up->is_replay && catch_up->replay == REPLAY_LATEST;
    if (catch_up->caught_up_is_due && !scans && (loss.evicted > 0 || loss.uncertain > 0))
        catch_up->stage = STAGE_COMPLETE;
    else
        enter_last_stage(builder->log_tail, catch_up);
    return STEP_AGAIN;
}

/* Counts one page of entries. The cursor stays before the oldest readable entry until the end. */
static enum step count_back(struct batch_builder *builder)
{
    struct subscription *subscription = builder->subscription;
    struct catch_up *catch_up = subscription->catch_up;
    struct position_page page = {
        builder->log_tail->positions,
        .capacity = min_u64(max_u64(catch_up->events_to_find, 64), SELECTION_PAGE_POSITIONS)};
    enum step step = batch_lookup(builder, builder->selection.count,
                                  selection_backwards(&builder->selection, subscription->cursor,
                                                      catch_up->counted_after, &page));
    for (size_t i = 0; step == STEP_DONE && i < page.count && catch_up->events_to_find > 0; i++) {
        struct log_entry entry;
        struct text topic;
        enum selected selected =
            selection_read(&builder->selection, page.positions[i], &entry, &topic);
        if (selected == SELECTED_RETRY)
            return STEP_WAIT_FOR_DISK;
        batch_charge(builder, 1);
        catch_up->counted_after = page.positions[i] - 1;
        bool is_readable =
            selected == SELECTED_READABLE ||
            (selected == SELECTED_TRIMMED && page.positions[i] > catch_up->start_trimmed);
        if (is_readable)
            catch_up->oldest_counted = page.positions[i];
        catch_up->events_to_find -= is_readable && !entry.is_end;
    }
    if (step != STEP_DONE)
        return step;
    catch_up->counted_after = page.resume;
    if (page.done || catch_up->events_to_find == 0) {
        subscription->cursor =
            catch_up->oldest_counted ? catch_up->oldest_counted - 1 : catch_up->start;
        catch_up->stage = STAGE_SENDING;
    }
    return STEP_AGAIN;
}

static enum step find_first_newest(struct batch_builder *builder)
{
    struct subscription *subscription = builder->subscription;
    struct catch_up *catch_up = subscription->catch_up;
    enum step step = newest_prepare(builder);
    if (step != STEP_DONE)
        return step;
    uint64_t first = 0;
    struct position_page page = {&first, .capacity = 1};
    newest_page(builder, catch_up->newest.through, &page);
    subscription->cursor =
        page.count > 0 ? (first & ~POSITION_SUPERSEDED) - 1 : catch_up->newest.through;
    catch_up->stage = STAGE_SENDING;
    return STEP_AGAIN;
}

enum step start_position_continue(struct batch_builder *builder)
{
    struct catch_up *catch_up = builder->subscription->catch_up;
    if (!catch_up || catch_up->stage == STAGE_SENDING)
        return STEP_DONE;
    subscription_select(builder, true);
    if (catch_up->stage == STAGE_LOSSES)
        return note_earlier_losses(builder);
    if (catch_up->stage == STAGE_COUNT_BACK)
        return count_back(builder);
    if (catch_up->stage == STAGE_NEWEST)
        return find_first_newest(builder);
    enum step step = newest_check_complete(builder);
    if (step != STEP_DONE)
        return step;
    enter_last_stage(builder->log_tail, catch_up);
    return STEP_AGAIN;
}

void start_position_rewind_to_ends(struct log_tail *log_tail, struct subscription *subscription)
{
    struct catch_up *catch_up = subscription->catch_up;
    uint64_t through = subscription->cursor;
    newest_begin(log_tail, &catch_up->newest, through, NEWEST_SCAN);
    catch_up->newest.ends_only = true;
    catch_up->start = catch_up->gap.covered = catch_up->gap.lost_ranges_passed = through;
    catch_up->stage = STAGE_NEWEST;
    start_replay(subscription);
}
