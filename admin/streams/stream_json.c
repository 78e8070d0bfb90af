/* A slab's texts may hold any bytes: they reach JSON through buffer_append_json alone. */
#include "admin/streams/stream_json.h"

#include "base/util/clock.h"
#include "shm/streams/stream_id.h"

#include <inttypes.h>
#include <stdlib.h>

bool stream_info_read(struct stream_info *info, const struct stream_table *stream_table,
                      const struct findings *findings, struct stream_handle handle,
                      struct buffer *text)
{
    if (!stream_table_snapshot(stream_table, handle.index, &info->stream, text) ||
        info->stream.handle.generation != handle.generation)
        return false;
    const struct finding *finding = findings ? findings_get(findings, handle) : NULL;
    info->verdict = (struct verdict){finding && finding->is_confirmed ? finding->leak : 0, 0};
    return true;
}

void stream_info_mark_worker_died(struct stream_info *info, uint64_t died_ms)
{
    struct stream_snapshot *stream = &info->stream;
    stream->status = (struct stream_status){STATE_FREE, REASON_WORKER_DIED};
    if (stream->state_history_length == STATE_HISTORY_STEPS) {
        memmove(&stream->state_history[1], &stream->state_history[2],
                (STATE_HISTORY_STEPS - 2) * sizeof stream->state_history[0]);
        stream->state_history_length--;
    }
    stream->state_history[stream->state_history_length].state = STATE_COMPLETE;
    stream->state_history[stream->state_history_length++].at_ms = died_ms;
}

uint64_t stream_info_changed_ms(const struct stream_info *info)
{
    return info->stream.state_history[info->stream.state_history_length - 1].at_ms;
}

static enum stream_state stream_info_state(const struct stream_info *info)
{
    enum stream_state state = info->stream.status.state;
    return state == STATE_FREE ? STATE_COMPLETE : state;
}

static void append_optional(struct buffer *out, const char *name, struct text value)
{
    buffer_printf(out, ",\"%s\":", name);
    if (value.bytes)
        buffer_append_json(out, value);
    else
        buffer_append_text(out, TEXT("null"));
}

static void append_client(struct buffer *out, const struct stream_identity *identity)
{
    const struct socket_identity *socket = &identity->socket;
    char peer[ADDRESS_TEXT_BYTES] = "unix";
    if (identity->forwarded)
        ip_format(&identity->client, socket->family == AF_UNIX ? 0 : socket->peer_port, peer);
    else if (socket->family != AF_UNIX)
        ip_format(&socket->peer_ip, socket->peer_port, peer);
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
    append_client(out, &stream->identity);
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

static const char *name_of_state(unsigned state)
{
    return state_name(state);
}

static const char *name_of_reason(unsigned reason)
{
    return reason_name(reason);
}

/* Gives 0 for an absent text; the values from 1 up to `count` have names. */
static bool read_choice(const char *field, struct text text, const char *(*name_of)(unsigned),
                        unsigned count, unsigned *out, struct error *error)
{
    *out = 0;
    for (unsigned value = 1; value < count; value++)
        if (text_equals(text, text_from(name_of(value))))
            *out = value;
    if (*out != 0 || !text.bytes)
        return true;
    struct buffer names = {0};
    for (unsigned value = 1; value < count; value++)
        buffer_printf(&names, "%s%s", value > 1 ? ", " : "", name_of(value));
    error_set(error, ERROR_BAD_REQUEST, "\"%s\" must be one of %.*s", field,
              TEXT_FORMAT(buffer_text(&names)));
    buffer_free(&names);
    return false;
}

static bool keep_texts(struct filter *filter, struct text topic, struct text subject,
                       struct error *error)
{
    const char *topic_error = topic.bytes ? selector_error(topic) : NULL;
    if (topic_error)
        return error_set(error, ERROR_BAD_REQUEST, "\"topic\" %s", topic_error);
    if (subject.length > SUBJECT_MAX_BYTES)
        return error_set(error, ERROR_BAD_REQUEST, "\"subject\" is longer than any can be");
    filter->storage = malloc(topic.length + subject.length + 1);
    if (!filter->storage)
        return error_set(error, ERROR_UNAVAILABLE, "the broker is out of memory");
    filter->topic = text_copy(filter->storage, topic);
    filter->subject = text_copy(filter->storage + topic.length, subject);
    return true;
}

bool filter_read(struct filter *filter, struct admin_request *request)
{
    *filter = (struct filter){0};
    struct text id = {0}, state = {0}, reason = {0}, topic = {0}, subject = {0};
    unsigned state_value, reason_value;
    if (!admin_request_text(request, FIELD_ID, &id) ||
        !admin_request_text(request, FIELD_STATE, &state) ||
        !admin_request_text(request, FIELD_REASON, &reason) ||
        !admin_request_text(request, FIELD_TOPIC, &topic) ||
        !admin_request_text(request, FIELD_SUBJECT, &subject) ||
        !read_choice("state", state, name_of_state, STATE_COUNT, &state_value, request->error) ||
        !read_choice("reason", reason, name_of_reason, REASON_COUNT, &reason_value, request->error))
        return false;
    filter->state = state_value;
    filter->reason = reason_value;
    filter->by_id = id.bytes != NULL;
    if (filter->by_id && !stream_id_parse(id, &filter->serial, &filter->handle))
        filter->handle.index = UINT32_MAX;
    return keep_texts(filter, topic, subject, request->error);
}

void filter_free(struct filter *filter)
{
    free(filter->storage);
    *filter = (struct filter){0};
}

bool filter_matches(const struct filter *filter, const struct stream_info *info)
{
    const struct stream_snapshot *stream = &info->stream;
    if (filter->by_id &&
        (filter->serial != info->serial || filter->handle.index != stream->handle.index ||
         filter->handle.generation != stream->handle.generation))
        return false;
    return (filter->state == STATE_FREE || filter->state == stream_info_state(info)) &&
           (filter->reason == REASON_NONE || filter->reason == stream->status.reason) &&
           snapshot_matches(stream, filter->topic, filter->subject);
}
