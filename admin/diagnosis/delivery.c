/* Compares an event's position with a stream's, and puts the result into words. */
#include "admin/diagnosis/delivery.h"

#include "base/model/topic.h"
#include "base/pattern/topic_pattern.h"
#include "base/util/rfc3339.h"
#include "shm/streams/stream_id.h"

#include <inttypes.h>

#define SHOWN_TOPICS 3

bool delivery_selects(struct text selectors, const struct event_facts *event)
{
    for (struct text rest = buffer_text(&event->topics), topic; text_split(&rest, '\n', &topic);)
        if (any_selector_covers(selectors, topic))
            return true;
    return false;
}

static bool pattern_selects(enum pattern_syntax syntax, struct text source, struct text base,
                            const struct event_facts *event)
{
    struct error ignored;
    struct topic_pattern *pattern = topic_pattern_new(syntax, source, base, &ignored);
    bool selects = false;
    for (struct text rest = buffer_text(&event->topics), topic;
         pattern && !selects && text_split(&rest, '\n', &topic);)
        selects = topic_pattern_matches(pattern, topic);
    topic_pattern_release(pattern);
    return selects;
}

/* A stream's record does not say which syntax each of its patterns has, so both are tried. */
static bool stream_selects(const struct delivery_stream *stream, const struct event_facts *event)
{
    const struct stream_snapshot *record = &stream->info->stream;
    if (delivery_selects(record->selectors, event))
        return true;
    for (struct text rest = record->selectors, source;
         record->identity.has_patterns && text_split(&rest, '\n', &source);)
        if (source.length > 0 &&
            (pattern_selects(PATTERN_URI_TEMPLATE, source, TEXT_ABSENT, event) ||
             (stream->base.length > 0 &&
              pattern_selects(PATTERN_URL, source, stream->base, event))))
            return true;
    return false;
}

/* The end is recorded in whole milliseconds of the monotonic clock, which do not begin when the
 * wall clock's do. So its wall time can be one millisecond too early. */
static bool was_open_at(const struct delivery_stream *stream, const struct event_facts *event)
{
    return stream->info->stream.identity.opened_position < event->position &&
           (stream->ended_wall_ms == 0 || stream->ended_wall_ms + 1 >= event->time_ms);
}

enum delivery delivery_judge(const struct delivery_stream *stream, const struct event_facts *event)
{
    const struct stream_snapshot *record = &stream->info->stream;
    const struct stream_identity *identity = &record->identity;
    if (!record->was_served)
        return DELIVERY_UNRELATED;
    if (event->is_retained && !stream_selects(stream, event))
        return was_open_at(stream, event) ? DELIVERY_OTHER_TOPICS : DELIVERY_UNRELATED;

    bool is_earlier = event->position <= identity->opened_position;
    if (is_earlier && identity->resumed_from[0] && !stream->has_known_cursor && record->gaps > 0)
        return DELIVERY_GAP;
    uint64_t start = stream->has_known_cursor ? stream->cursor_position
                     : identity->replays      ? 0
                                              : identity->opened_position;
    if (event->position <= start)
        return event->is_retained ? DELIVERY_STARTED_AFTER : DELIVERY_UNRELATED;
    if (!event->is_retained && record->gaps > 0 && event->position <= record->gap_position)
        return DELIVERY_GAP;
    /* An idle stream's last id may be old too, so only a blocked one is known to be behind. */
    if (!event->is_retained && event->position > record->last_position &&
        record->status.state == STATE_BLOCKED)
        return DELIVERY_BLOCKED;
    if (!event->is_retained)
        return event->position <= record->last_position && !(is_earlier && identity->replays)
                   ? DELIVERY_PASSED
                   : DELIVERY_UNRELATED;
    if (event->position > record->last_position)
        return is_earlier || was_open_at(stream, event) ? DELIVERY_BEHIND : DELIVERY_CLOSED_BEFORE;
    bool may_skip = identity->conflates || (is_earlier && identity->replays && identity->skips);
    return may_skip ? DELIVERY_SKIPPABLE : DELIVERY_WRITTEN;
}

const char *delivery_outcome(enum delivery delivery)
{
    static const char *const outcomes[] = {
        [DELIVERY_UNRELATED] = "no_stream",   [DELIVERY_CLOSED_BEFORE] = "no_stream",
        [DELIVERY_OTHER_TOPICS] = "no_match", [DELIVERY_STARTED_AFTER] = "no_stream",
        [DELIVERY_PASSED] = "too_old",        [DELIVERY_SKIPPABLE] = "skipped",
        [DELIVERY_BEHIND] = "behind",         [DELIVERY_GAP] = "gap",
        [DELIVERY_WRITTEN] = "written",       [DELIVERY_BLOCKED] = "behind",
    };
    return outcomes[delivery];
}

void delivery_append_time(struct buffer *out, uint64_t wall_ms)
{
    char time[RFC3339_BYTES];
    rfc3339_format(wall_ms, time);
    buffer_append_text(out, text_from(time));
}

void delivery_append_topics(struct buffer *out, struct text topics)
{
    size_t count = 0;
    for (struct text topic; text_split(&topics, '\n', &topic); count++)
        if (count < SHOWN_TOPICS)
            buffer_printf(out, "%s\"%.*s\"", count > 0 ? ", " : "", TEXT_FORMAT(topic));
    if (count > SHOWN_TOPICS)
        buffer_printf(out, " and %zu more", count - SHOWN_TOPICS);
}

/* Appends "stream ID, which was open from A to B". */
static void append_stream(struct buffer *out, const struct delivery_stream *stream)
{
    char id[STREAM_ID_BYTES];
    stream_id_format(stream->info->serial, stream->info->stream.handle, id);
    buffer_printf(out, "stream %s, which %s ", id,
                  stream->ended_wall_ms ? "was open from" : "has been open since");
    delivery_append_time(out, stream->opened_wall_ms);
    if (stream->ended_wall_ms == 0)
        return;
    buffer_append_text(out, TEXT(" to "));
    delivery_append_time(out, stream->ended_wall_ms);
    buffer_printf(out, " (%s)", reason_name(stream->info->stream.status.reason));
}

/* Bytes that were written may still be in a buffer, if the client was not taking them. */
static bool may_have_lost_bytes(const struct stream_snapshot *record)
{
    enum end_reason reason = record->status.reason;
    return record->cause != CAUSE_NONE || record->status.state == STATE_BLOCKED ||
           reason == REASON_STALLED || reason == REASON_PEER_TIMEOUT ||
           reason == REASON_WORKER_DIED;
}

static void append_ending(struct buffer *out, enum delivery delivery,
                          const struct delivery_stream *stream)
{
    const struct stream_snapshot *record = &stream->info->stream;
    const char *cursor = record->identity.resumed_from;
    if (delivery == DELIVERY_OTHER_TOPICS) {
        buffer_append_text(out, TEXT(", selects only "));
        delivery_append_topics(out, record->selectors);
    } else if (delivery == DELIVERY_STARTED_AFTER && stream->has_known_cursor) {
        buffer_printf(out, ", resumed after %s, and so did not ask for it", cursor);
    } else if (delivery == DELIVERY_STARTED_AFTER) {
        buffer_append_text(out,
                           TEXT(", came with no cursor and no replay, and so did not ask for it"));
    } else if (delivery == DELIVERY_GAP && cursor[0] && !stream->has_known_cursor) {
        buffer_printf(out, ". It resumed from \"%s\", which is not an id of this history", cursor);
    } else if (delivery == DELIVERY_GAP) {
        buffer_append_text(
            out, TEXT(". If the event was on that stream's topics, it was lost in that gap"));
    } else if (delivery == DELIVERY_BLOCKED) {
        buffer_append_text(
            out, TEXT(". That stream is blocked before the event, and can no longer get it"));
    } else if (delivery == DELIVERY_BEHIND && stream->ended_wall_ms) {
        buffer_append_text(out, TEXT(". The client gets it if it resumes with its last id"));
    } else if (delivery == DELIVERY_BEHIND) {
        /* The count is refreshed only now and then, so it may not include this event yet. */
        if (record->behind > 1)
            buffer_printf(out, ". About %" PRIu64 " events are waiting for it", record->behind);
        else
            buffer_append_text(out, TEXT(". The event is waiting for it"));
        if (record->cause != CAUSE_NONE)
            buffer_printf(out, " (%s)", cause_name(record->cause));
    } else if (delivery == DELIVERY_SKIPPABLE) {
        buffer_printf(out, ", %s",
                      record->identity.conflates
                          ? "conflates events: if it was behind, it got only each topic's newest"
                          : "asked for a replay of only the newest events");
    } else if (delivery == DELIVERY_WRITTEN && may_have_lost_bytes(record)) {
        buffer_append_text(out,
                           TEXT(". The last bytes of that stream may not have reached the client"));
    }
    buffer_append_text(out, TEXT("."));
}

void delivery_describe(struct buffer *out, enum delivery delivery,
                       const struct delivery_stream *stream)
{
    static const char *const openings[] = {
        [DELIVERY_UNRELATED] = "",
        [DELIVERY_CLOSED_BEFORE] = "The last one before it was ",
        [DELIVERY_OTHER_TOPICS] = "It did not match: ",
        [DELIVERY_STARTED_AFTER] = "The next one, ",
        [DELIVERY_BLOCKED] = "It was not written to ",
        [DELIVERY_PASSED] = "If it was on the stream's topics, it was written to ",
        [DELIVERY_SKIPPABLE] = "It was either written or skipped on purpose: ",
        [DELIVERY_BEHIND] = "It was not written, because the stream was behind: ",
        [DELIVERY_GAP] = "A gap was sent to ",
        [DELIVERY_WRITTEN] = "It was written to ",
    };
    buffer_append_text(out, text_from(openings[delivery]));
    append_stream(out, stream);
    append_ending(out, delivery, stream);
}
