/* Encodes and decodes each message between the master and the outgoing process. */
#include "shm/ipc/outgoing_messages.h"

#include "base/util/binary_codec.h"

void message_send_settings(struct channel *channel, const struct message_settings *message)
{
    struct buffer *out = channel_begin(channel, OUTGOING_SETTINGS);
    binary_put_u8(out, message->log_level);
    binary_put_u8(out, message->log_json);
    binary_put_u64(out, message->timeout_ms);
    binary_put_text(out, message->authorities);
    channel_end(channel);
}

bool message_decode_settings(struct text body, struct message_settings *out)
{
    struct binary_reader in = {.rest = body};
    out->log_level = binary_get_u8(&in);
    out->log_json = binary_get_u8(&in);
    out->timeout_ms = binary_get_u64(&in);
    out->authorities = binary_get_text(&in);
    return binary_is_done(&in);
}

void message_send_request(struct channel *channel, const struct message_request *message)
{
    struct buffer *out = channel_begin(channel, OUTGOING_REQUEST);
    binary_put_u64(out, message->call);
    binary_put_u32(out, message->max_response_bytes);
    binary_put_text(out, message->url);
    binary_put_text(out, message->headers);
    binary_put_text(out, message->body);
    channel_end(channel);
}

bool message_decode_request(struct text body, struct message_request *out)
{
    struct binary_reader in = {.rest = body};
    out->call = binary_get_u64(&in);
    out->max_response_bytes = binary_get_u32(&in);
    out->url = binary_get_text(&in);
    out->headers = binary_get_text(&in);
    out->body = binary_get_text(&in);
    return binary_is_done(&in) && out->url.bytes;
}

void message_send_response(struct channel *channel, const struct message_response *message)
{
    struct buffer *out = channel_begin(channel, OUTGOING_RESPONSE);
    binary_put_u64(out, message->call);
    binary_put_u32(out, message->status);
    binary_put_text(out, message->body);
    channel_end(channel);
}

bool message_decode_response(struct text body, struct message_response *out)
{
    struct binary_reader in = {.rest = body};
    out->call = binary_get_u64(&in);
    out->status = binary_get_u32(&in);
    out->body = binary_get_text(&in);
    return binary_is_done(&in) && out->status < 1000 && out->body.bytes;
}
