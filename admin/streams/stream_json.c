/* Writes a stream as JSON. Subjects and selectors from a stream table may hold any bytes, so they
 * must always be written with buffer_append_json. */
#include "admin/streams/stream_json.h"

#include "base/util/clock.h"
#include "shm/streams/stream_id.h"

#include <inttypes.h>

static void append_optional(struct buffer *out, const char *name, struct text value)
{
    buffer_printf(out, ",\"%s\":", name);
    if (value.bytes)
        buffer_append_json(out, value);
    else
        buffer_append_text(out, TEXT("null"));
}

static void append_client(struct buffer *out, const struct stream_info *info)
{
    const struct stream_identity *identity = &info->stream.identity;
    char peer[ADDRESS_TEXT_BYTES];
    stream_info_format_peer(info, peer);
    buffer_printf(out, ",\"protocol\":\"%s\",\"tls\":%s,\"peer\":\"%s\"",
                  protocol_name(identity->protocol), identity->tls ? "true" : "false", peer);
    append_optional(out, "subject", identity->subject);
}

static void append_topics(struct buffer *out, struct text selectors)
{
    buffer_append_text(out, TEXT(",\"topics\":["));
    struct text separator = TEXT(""), selector;
    while (selectors.length > 0 && text_split(&selectors, '\n', &selector)) {
        buffer_append_text(out, separator);
        buffer_append_json(out, selector);
        separator = TEXT(",");
    }
    buffer_append_text(out, TEXT("]"));
}

static void append_state_history(struct buffer *out, const struct stream_snapshot *stream,
                                 uint64_t now_ms)
{
    buffer_append_text(out, TEXT(",\"trail\":["));
    for (size_t i = 0; i < stream->state_history_length; i++)
        buffer_printf(out, "%s{\"state\":\"%s\",\"ago_ms\":%" PRIu64 "}", i ? "," : "",
                      state_name(stream->state_history[i].state),
                      clock_since(now_ms, stream->state_history[i].at_ms));
    buffer_append_text(out, TEXT("]"));
}

void stream_json_append_members(struct buffer *out, const struct stream_info *info, uint64_t now_ms)
{
    const struct stream_snapshot *stream = &info->stream;
    bool has_ended = stream->status.state == STATE_FREE;
    char id[STREAM_ID_BYTES];
    stream_id_format(info->serial, stream->handle, id);
    buffer_printf(out, "\"id\":\"%s\",\"worker\":%ld,\"state\":\"%s\"", id, (long)info->pid,
                  state_name(stream_info_state(info)));
    append_client(out, info);
    append_topics(out, stream->selectors);
    buffer_printf(out,
                  ",\"age_ms\":%" PRIu64 ",\"events\":%" PRIu64 ",\"bytes\":%" PRIu64
                  ",\"behind\":%" PRIu64 ",\"verdict\":\"%s\"",
                  clock_since(has_ended ? stream_info_changed_ms(info) : now_ms, stream->opened_ms),
                  stream->events, stream->bytes, stream->behind, verdict_name(info->verdict));
    append_optional(out, "cause", text_from(cause_name(info->verdict.cause)));
    if (verdict_is_stuck(info->verdict))
        buffer_printf(out, ",\"stuck_ms\":%" PRIu64, clock_since(now_ms, info->verdict.since_ms));
    if (stream->status.reason != REASON_NONE)
        append_optional(out, "reason", text_from(reason_name(stream->status.reason)));
    if (has_ended)
        buffer_printf(out, ",\"ended_ago_ms\":%" PRIu64,
                      clock_since(now_ms, stream_info_changed_ms(info)));
    append_state_history(out, stream, now_ms);
}
