/* Answers from the topics' rows whether a selection is finished, and whether it is known at all. */
#include "worker/history/internal.h"

#define KEYS_PER_SCAN 256

enum step topics_are_finished(struct batch_builder *builder, bool *finished)
{
    struct subscription *subscription = builder->subscription;
    *finished = false;
    if (subscription->encoder->outlives_topics)
        return STEP_DONE;
    for (size_t i = 0; i < subscription->selector_count; i++) {
        if (!subscription->refs[i].key->may_be_finished)
            return STEP_DONE;
    }
    for (size_t i = 0; i < subscription->selector_count; i++) {
        struct selector_key *key = subscription->refs[i].key;
        struct topic_row row;
        enum step step = batch_read_row(builder, selector_key_text(key), &row);
        if (step != STEP_DONE)
            return step;
        key->may_be_finished = row.end > 0;
        if (row.end == 0 || row.end > subscription->cursor)
            return STEP_DONE;
    }
    *finished = true;
    return STEP_DONE;
}

/* The position of the last entry that a subscriber of a finished topic could still be sent. */
static uint64_t last_to_send(const struct topic_row *row, const struct encoder *encoder)
{
    if (encoder->sends_topic_ends)
        return row->end;
    return row->events > 0 ? row->last_event : 0;
}

bool log_tail_is_over(struct log_tail *log_tail, const struct subscribe_options *options,
                      bool *is_over)
{
    uint64_t last = 0;
    *is_over = false;
    for (size_t i = 0; i < options->selector_count; i++) {
        struct text selector = options->selectors[i];
        const struct selector_key *key = selector_keys_find(&log_tail->keys, selector, KEY_TOPIC);
        bool is_known_open = key && !key->may_be_finished &&
                             log_tail->woken_through == log_reader_committed(log_tail->log);
        if (is_known_open || selector_is_wildcard(selector))
            return true;
        struct topic_row row;
        if (topic_reader_row(log_tail->topics, selector, &row) != INDEX_OK)
            return false;
        if (row.end == 0)
            return true;
        last = max_u64(last, last_to_send(&row, options->encoder));
    }
    uint64_t after = 0;
    if (options->cursor.length == 0)
        *is_over = options->replay == REPLAY_NONE || last == 0;
    else if (log_reader_resolve(log_tail->log, options->cursor, &after) == CURSOR_KNOWN)
        *is_over = last <= after;
    else /* An unknown cursor still has to be reported as a gap, if the encoder reports gaps. */
        *is_over = !options->encoder->gap;
    return true;
}

static bool is_known_row(const struct topic_row *row)
{
    return row->created > 0 || row->evicted > 0 || topic_row_in_use(row);
}

static bool look_for_known(void *context, struct text topic, const struct topic_row *row)
{
    (void)topic;
    bool *is_known = context;
    *is_known = is_known_row(row);
    return !*is_known;
}

/* A wildcard's row also counts topics that were deleted since, and a deep wildcard has none of its
 * own. One slice of a scan settles those cases, unless it finds only deleted topics. */
static bool knows_selector(struct log_tail *log_tail, struct text selector, bool *is_known)
{
    struct topic_row row;
    if (topic_reader_row(log_tail->topics, selector, &row) != INDEX_OK)
        return false;
    *is_known = is_known_row(&row);
    if (!*is_known || !selector_is_wildcard(selector) ||
        (row.topics > 0 && !selector_is_deep(selector)))
        return true;
    bool found = false, done = false;
    struct text prefix = {selector.bytes, selector.length - 1};
    buffer_clear(&log_tail->scan_after);
    if (topic_reader_scan(log_tail->topics, prefix, &log_tail->scan_after, KEYS_PER_SCAN,
                          look_for_known, &found, &done) != INDEX_OK)
        return false;
    *is_known = found || !done;
    return true;
}

bool log_tail_knows_topic(struct log_tail *log_tail, const struct subscribe_options *options,
                          bool *is_known)
{
    *is_known = false;
    for (size_t i = 0; !*is_known && i < options->selector_count; i++) {
        if (!knows_selector(log_tail, options->selectors[i], is_known))
            return false;
    }
    return true;
}

enum topic_fate log_tail_topic_fate(struct log_tail *log_tail, struct text topic, struct text id)
{
    uint64_t after = 0, deletion = 0;
    if (id.length > 0 &&
        (log_reader_resolve(log_tail->log, id, &after) != CURSOR_KNOWN ||
         topic_reader_deletion(log_tail->topics, topic, after, &deletion) != INDEX_OK))
        return FATE_OPEN;
    if (deletion > 0)
        return FATE_DELETED;
    struct topic_row row;
    if (topic_reader_row(log_tail->topics, topic, &row) != INDEX_OK || row.end <= after)
        return FATE_OPEN;
    return row.flags & TOPIC_ABANDONED ? FATE_ABANDONED : FATE_FINISHED;
}
