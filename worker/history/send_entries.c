/* Takes a page of positions, decides for each entry whether it is sent, skipped or a gap, and has
 * the encoder write it. */
#include "worker/history/internal.h"

#include "base/model/durable/content.h"
#include "base/model/sse_encode.h"

/* The most positions that are compared to tell if an event was hidden before a replay opened. */
#define MAX_TRIMMED_SINCE 256

/* The event that other protocols send for a durable stream's record; absent if memory runs out. All
 * its subscribers are served one after another, so the last one is kept. */
static struct text convert_raw_record(struct log_tail *log_tail, const struct log_entry *entry)
{
    struct buffer *wire = &log_tail->converted;
    if (log_tail->converted_position != entry->position || wire->failed) {
        struct buffer data = {0};
        char id[EVENT_ID_BYTES];
        durable_append_as_text(&data, entry->record->settings, entry->wire);
        buffer_clear(wire);
        sse_append_event(wire, TEXT_ABSENT, buffer_text(&data),
                         (struct text){id, event_id_format(entry->record->id, id)});
        wire->failed |= data.failed;
        buffer_free(&data);
        log_tail->converted_position = entry->position;
    }
    return wire->failed ? TEXT_ABSENT : buffer_text(wire);
}

static bool append_entry(struct batch_builder *builder, const struct log_entry *entry,
                         struct text topic, size_t *progress)
{
    const struct encoder *encoder = builder->subscription->encoder;
    struct log_entry converted;
    if (entry->record->is_binary && !encoder->takes_raw_records) {
        converted = *entry;
        converted.wire = convert_raw_record(builder->log_tail, entry);
        builder->out->failed |= !converted.wire.bytes;
        entry = &converted;
    }
    struct encoder_event event = {.entry = entry,
                                  .topic = topic,
                                  .room = batch_room(builder),
                                  .progress = progress,
                                  .topics = builder->log_tail->topics};
    return encoder->event ? encoder->event(encoder, &event, builder->out)
                          : encoder_copy_stored(&event, builder->out);
}

static void note_sent(struct batch_builder *builder, const struct log_entry *entry)
{
    struct subscription *subscription = builder->subscription;
    subscription->client_position = entry->position;
    builder->has_end |= entry->is_end;
    if (!entry->is_end && builder->result->events++ == 0)
        builder->first_time_us = entry->time_us;
    struct catch_up *catch_up = subscription->catch_up;
    if (catch_up) {
        catch_up->gap.last_sent_list = entry->record->list_index;
        catch_up->gap.has_sent_since = true;
    }
}

static enum step begin_partial_event(struct batch_builder *builder, const struct log_entry *entry,
                                     struct text topic, size_t progress)
{
    /* Move the cursor past the entry now, so that its eviction is no longer reported as a gap. */
    builder->subscription->cursor = entry->position;
    struct catch_up *catch_up = subscription_begin_catch_up(builder->subscription);
    if (!catch_up)
        return STEP_FAILED;
    catch_up->partial_event = partial_events_acquire(&builder->log_tail->partial_events, entry);
    catch_up->partial_progress = progress;
    catch_up->partial_topic_offset = (size_t)(topic.bytes - entry->topics.bytes);
    catch_up->partial_topic_length = topic.length;
    return catch_up->partial_event ? STEP_FULL : STEP_FAILED;
}

enum step send_rest_of_partial_event(struct batch_builder *builder)
{
    struct catch_up *catch_up = builder->subscription->catch_up;
    struct partial_event *partial_event = catch_up->partial_event;
    struct log_entry entry = partial_event->entry;
    batch_charge(builder, 1);
    enum log_step read = partial_event->copy ? LOG_ENTRY
                                             : log_reader_read(builder->log_tail->log,
                                                               partial_event->node.hash, &entry);
    if (read != LOG_ENTRY)
        return read == LOG_RETRY ? STEP_WAIT_FOR_DISK : STEP_FAILED;
    struct text topic = {entry.topics.bytes + catch_up->partial_topic_offset,
                         catch_up->partial_topic_length};
    if (append_entry(builder, &entry, topic, &catch_up->partial_progress)) {
        note_sent(builder, &entry);
        partial_events_release(&builder->log_tail->partial_events, partial_event);
        catch_up->partial_event = NULL;
    }
    return STEP_FULL;
}

/* Appends the whole entry if it fits. If not, it is left for the next batch, unless it is the first
 * of this batch: it is then too large for any batch, and is sent in parts. */
static enum step send_entry(struct batch_builder *builder, const struct log_entry *entry,
                            struct text topic)
{
    struct subscription *subscription = builder->subscription;
    if (entry->is_end && !subscription->encoder->sends_topic_ends)
        return STEP_DONE;
    if (subscription->encoder->stops == STOPS_AT_ANYTHING)
        return STEP_STOPPED;
    if (gap_skips(subscription, entry))
        return gap_note(builder, GAP_EVICTED, 0);
    /* A gap and the event after it go out together, or eviction could come between them. */
    bool alone = builder->out->length == builder->start;
    bool has_gap = subscription->catch_up && subscription->catch_up->gap.is_pending;
    if (!alone && entry->wire.length + (has_gap ? ENCODER_GAP_MAX_BYTES : 0) > batch_room(builder))
        return STEP_FULL;
    enum step step = has_gap ? gap_write(builder) : STEP_DONE;
    if (step != STEP_DONE)
        return step;
    size_t before = builder->out->length;
    size_t progress = 0;
    if (append_entry(builder, entry, topic, &progress)) {
        note_sent(builder, entry);
        return STEP_DONE;
    }
    if (alone)
        return begin_partial_event(builder, entry, topic, progress);
    builder->out->length = before;
    return STEP_FULL;
}

static enum step count_positions(struct batch_builder *builder, struct text topic, uint64_t after,
                                 uint64_t through, size_t limit, size_t *count)
{
    uint64_t positions[MAX_TRIMMED_SINCE + 1];
    struct position_page page = {positions, .resume = after};
    for (*count = 0; *count < limit && !page.done && page.resume < through; *count += page.count) {
        page.capacity = limit - *count;
        enum step step = batch_lookup(
            builder, 1,
            topic_reader_forwards(builder->log_tail->topics, topic, page.resume, through, &page));
        if (step != STEP_DONE)
            return step;
    }
    return STEP_DONE;
}

enum trim_time {
    TRIMMED_BEFORE_START,
    TRIMMED_SINCE_START,
    TRIMMED_AT_UNKNOWN_TIME,
};

/* Finds when max_events hid an event. Each event that its topic has had since the subscription
 * opened hid at most one, so counting both kinds tells the cases apart. */
static enum step find_trim_time(struct batch_builder *builder, uint64_t position, struct text topic,
                                enum trim_time *out)
{
    const struct catch_up *catch_up = builder->subscription->catch_up;
    *out = TRIMMED_SINCE_START;
    if (!catch_up || position > catch_up->start_trimmed)
        return STEP_DONE;
    *out = TRIMMED_BEFORE_START;
    struct topic_row row;
    enum step step = batch_read_row(builder, topic, &row);
    if (step != STEP_DONE || row.last_event <= catch_up->start)
        return step;
    size_t published = 0, trimmed = 0;
    step = count_positions(builder, topic, catch_up->start, row.last_event, MAX_TRIMMED_SINCE,
                           &published);
    if (step == STEP_DONE)
        step = count_positions(builder, topic, position - 1, row.trimmed, published + 1, &trimmed);
    if (trimmed <= published)
        *out = TRIMMED_SINCE_START;
    else if (published == MAX_TRIMMED_SINCE)
        *out = TRIMMED_AT_UNKNOWN_TIME;
    return step;
}

/* An open stream is sent the events that max_events has hidden since it opened. */
static enum step take_trimmed(struct batch_builder *builder, const struct log_entry *entry,
                              struct text topic)
{
    enum trim_time time;
    enum step step = find_trim_time(builder, entry->position, topic, &time);
    if (step != STEP_DONE)
        return step;
    if (time == TRIMMED_SINCE_START)
        return send_entry(builder, entry, topic);
    const struct catch_up *catch_up = builder->subscription->catch_up;
    if (newest_is_active(builder->subscription) ||
        (catch_up->is_replay && time == TRIMMED_BEFORE_START) ||
        entry->position <= catch_up->gap.covered)
        return STEP_DONE;
    return gap_note(builder, catch_up->is_replay ? GAP_MAYBE_EVICTED : GAP_EVICTED,
                    catch_up->start_trimmed);
}

static enum step take_erased(struct batch_builder *builder, const struct log_entry *entry)
{
    const struct subscription *subscription = builder->subscription;
    const struct catch_up *catch_up = subscription->catch_up;
    uint64_t deletion = 0;
    struct text topic;
    for (struct text rest = entry->topics; text_split(&rest, '\n', &topic);) {
        struct topic_row row = {0};
        enum step step = selection_covers(&builder->selection, topic)
                             ? batch_read_row(builder, topic, &row)
                             : STEP_DONE;
        if (step != STEP_DONE)
            return step;
        deletion = max_u64(deletion, row.deleted);
    }
    if (catch_up && catch_up->is_replay && deletion <= catch_up->start)
        return STEP_DONE;
    if (subscription->reports_deletions)
        return STEP_DONE;
    return gap_note_deletion(builder, max_u64(deletion, entry->position));
}

/* A stream that wants only each topic's newest event misses nothing if the entry has a successor.
 */
static enum step take_evicted_newest(struct batch_builder *builder, const struct log_entry *entry,
                                     struct text topic)
{
    const struct catch_up *catch_up = builder->subscription->catch_up;
    if (entry->past_eviction || (catch_up && entry->position <= catch_up->gap.ignored.evicted))
        return STEP_DONE;
    struct topic_row row;
    enum step step = batch_read_row(builder, topic, &row);
    return step == STEP_DONE && row.last_event <= entry->position ? gap_note_evicted(builder, entry)
                                                                  : step;
}

/* The entry has been evicted, but the log still has it. That happens in a class that keeps some
 * events, and after an eviction for a tenant. */
static enum step take_evicted(struct batch_builder *builder, const struct log_entry *entry,
                              struct text topic)
{
    const struct subscription *subscription = builder->subscription;
    const struct catch_up *catch_up = subscription->catch_up;
    if (newest_is_active(subscription) || newest_would_conflate(subscription))
        return take_evicted_newest(builder, entry, topic);
    if (catch_up && entry->position <= catch_up->gap.ignored.evicted &&
        !catch_up->gap.was_written) {
        /* With no successor by then, it was still kept when the replay opened. */
        size_t successors;
        enum step step =
            count_positions(builder, topic, entry->position, catch_up->start, 1, &successors);
        if (step != STEP_DONE || successors == 0)
            return step == STEP_DONE ? gap_note(builder, GAP_EVICTED, 0) : step;
    }
    return gap_note_evicted(builder, entry);
}

static enum step take_event(struct batch_builder *builder, enum selected selected,
                            const struct log_entry *entry, struct text topic)
{
    const struct subscription *subscription = builder->subscription;
    if (newest_is_active(subscription) && !newest_is_listed(subscription)) {
        bool keeps;
        enum step step = newest_keeps(builder, entry, &keeps);
        if (step != STEP_DONE || !keeps)
            return step;
    }
    return selected == SELECTED_READABLE ? send_entry(builder, entry, topic)
                                         : take_trimmed(builder, entry, topic);
}

/* Passes the entry at *index, which is gone from the log, and those that follow it and are gone
 * too. One check then finds out why. */
static enum step take_gone(struct batch_builder *builder, const struct position_page *page,
                           size_t *index)
{
    const struct subscription *subscription = builder->subscription;
    uint64_t position = page->positions[*index];
    if (position & POSITION_SUPERSEDED)
        return STEP_DONE;
    if (subscription->catch_up && position <= subscription->catch_up->gap.covered)
        return gap_check_covered(builder, position, position);
    struct log_entry entry;
    while (*index + 1 < page->count && !(page->positions[*index + 1] & POSITION_SUPERSEDED)) {
        batch_charge(builder, 1);
        if (log_reader_read(builder->log_tail->log, page->positions[*index + 1], &entry) !=
            LOG_SKIPPED)
            break;
        ++*index;
    }
    return gap_check(builder, page->positions[*index]);
}

static enum step take_position(struct batch_builder *builder, const struct position_page *page,
                               size_t *index)
{
    uint64_t position = page->positions[*index] & ~POSITION_SUPERSEDED;
    struct log_entry entry;
    struct text topic = TEXT_ABSENT;
    enum selected selected = selection_read(&builder->selection, position, &entry, &topic);
    batch_charge(builder, 1 + builder->matching_cost);
    builder->is_shareable &= (selected == SELECTED_READABLE || selected == SELECTED_TRIMMED) &&
                             !read_grants_are_needed(builder->selection.grants, &entry);
    switch (selected) {
    case SELECTED_READABLE:
    case SELECTED_TRIMMED:
        return take_event(builder, selected, &entry, topic);
    case SELECTED_EVICTED:
        return take_evicted(builder, &entry, topic);
    case SELECTED_ERASED:
        return take_erased(builder, &entry);
    case SELECTED_DELETION:
        return builder->subscription->reports_deletions ? deletions_send(builder) : STEP_DONE;
    case SELECTED_GONE:
        return take_gone(builder, page, index);
    case SELECTED_DAMAGED:
        return gap_note(builder, GAP_MAYBE_EVICTED, 0);
    case SELECTED_RETRY:
        return STEP_WAIT_FOR_DISK;
    case SELECTED_NONE:
        break;
    }
    return STEP_DONE;
}

enum step send_entries(struct batch_builder *builder, const struct position_page *page)
{
    struct subscription *subscription = builder->subscription;
    for (size_t i = 0; i < page->count; i++) {
        /* Always take one, so that a batch advances even if finding the page used up its work. */
        if (i > 0 && builder->result->work >= builder->work_limit + builder->selection.count * 4)
            return STEP_FULL;
        subscription->cursor = (page->positions[i] & ~POSITION_SUPERSEDED) - 1;
        enum step step = take_position(builder, page, &i);
        if (step != STEP_DONE)
            return step;
        subscription->cursor = page->positions[i] & ~POSITION_SUPERSEDED;
        builder->result->behind -= builder->result->behind > 0;
    }
    subscription->cursor = page->resume;
    return STEP_DONE;
}
