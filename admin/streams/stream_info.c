/* Builds a stream_info from a stream table, and derives the values that operators see. */
#include "admin/streams/stream_info.h"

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
    /* If the state history is full, drop its second entry, so that the first is kept. */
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

enum stream_state stream_info_state(const struct stream_info *info)
{
    enum stream_state state = info->stream.status.state;
    return state == STATE_FREE ? STATE_COMPLETE : state;
}

void stream_info_format_peer(const struct stream_info *info, char out[ADDRESS_TEXT_BYTES])
{
    const struct stream_identity *identity = &info->stream.identity;
    const struct socket_identity *socket = &identity->socket;
    if (identity->forwarded)
        ip_format(&identity->client.ip, identity->client.port, out);
    else if (socket->family != AF_UNIX)
        ip_format(&socket->peer_ip, socket->peer_port, out);
    else
        memcpy(out, "unix", sizeof "unix");
}
