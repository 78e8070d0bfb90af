/* Writes a stream as JSON. Subjects and selectors from a stream table may hold any bytes, so they
 * must always be written with buffer_append_json. */
#include "admin/streams/stream_json.h"

#include "admin/context.h"
#include "admin/protocol/json_member.h"
#include "base/util/clock.h"
#include "shm/streams/stream_id.h"

#include <inttypes.h>

static void append_client(struct buffer *out, const struct stream_info *info)
{
    const struct stream_identity *identity = &info->stream.identity;
    char peer[ADDRESS_TEXT_BYTES];
    stream_info_format_peer(info, peer);
    buffer_printf(out, ",\"protocol\":\"%s\",\"tls\":%s,\"peer\":\"%s\"",
                  protocol_name(identity->protocol), identity->tls ? "true" : "false", peer);
    json_member_append_text(out, "subject", identity->subject);
}

static void append_progress(struct buffer *out, const struct admin *admin,
                            const struct stream_snapshot *stream)
{
    char last_id[EVENT_ID_BYTES] = "";
    if (stream->was_served)
        admin->master.format_id(admin->master.context, stream->last_position, last_id);
    buffer_printf(out, ",\"opened_ms\":%" PRIu64 ",\"gaps\":%" PRIu64,
                  clock_wall_ms_at(stream->opened_ms), stream->gaps);
    json_member_append_string(out, "resumed_from", stream->identity.resumed_from);
    json_member_append_string(out, "last_id", last_id);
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

void stream_json_append_members(struct buffer *out, const struct admin *admin,
                                const struct stream_info *info, uint64_t now_ms)
{
    const struct stream_snapshot *stream = &info->stream;
    bool has_ended = stream->status.state == STATE_FREE;
    char id[STREAM_ID_BYTES];
    stream_id_format(info->serial, stream->handle, id);
    buffer_printf(out, "\"id\":\"%s\",\"worker\":%ld,\"state\":\"%s\"", id, (long)info->pid,
                  state_name(stream_info_state(info)));
    append_client(out, info);
    json_member_append_lines(out, "topics", stream->selectors);
    append_progress(out, admin, stream);
    buffer_printf(out,
                  ",\"age_ms\":%" PRIu64 ",\"events\":%" PRIu64 ",\"bytes\":%" PRIu64
                  ",\"behind\":%" PRIu64 ",\"verdict\":\"%s\"",
                  clock_since(has_ended ? stream_info_changed_ms(info) : now_ms, stream->opened_ms),
                  stream->events, stream->bytes, stream->behind, verdict_name(info->verdict));
    json_member_append_text(out, "cause", text_from(cause_name(info->verdict.cause)));
    if (verdict_is_stuck(info->verdict))
        buffer_printf(out, ",\"stuck_ms\":%" PRIu64, clock_since(now_ms, info->verdict.since_ms));
    if (stream->status.reason != REASON_NONE)
        json_member_append_text(out, "reason", text_from(reason_name(stream->status.reason)));
    if (has_ended)
        buffer_printf(out, ",\"ended_ago_ms\":%" PRIu64,
                      clock_since(now_ms, stream_info_changed_ms(info)));
    append_state_history(out, stream, now_ms);
}
