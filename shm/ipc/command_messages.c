/* Encodes and decodes the COMMAND and REPLY messages. */
#include "shm/ipc/command_messages.h"

#include "base/util/binary_codec.h"

void api_request_encode(const struct api_request *request, struct buffer *out)
{
    binary_put_text(out, request->command);
    binary_put_text(out, request->token);
    binary_put_text(out, request->idempotency_key);
    binary_put_text(out, request->peer);
    binary_put_text(out, request->answer);
    binary_put_u64(out, request->answer_issued_us);
    binary_put_u8(out, request->open_publish);
    binary_put_u8(out, request->origin_may_change);
    buffer_append_text(out, request->body);
}

void message_send_command(struct channel *channel, uint64_t request, uint64_t deadline_ms,
                          struct text encoded)
{
    struct buffer *out = channel_begin(channel, MESSAGE_COMMAND);
    binary_put_u64(out, request);
    binary_put_u64(out, deadline_ms);
    buffer_append_text(out, encoded);
    channel_end(channel);
}

bool message_decode_command(struct text body, struct message_command *out)
{
    struct binary_reader in = {.rest = body};
    out->request = binary_get_u64(&in);
    out->deadline_ms = binary_get_u64(&in);
    out->api.command = binary_get_text(&in);
    out->api.token = binary_get_text(&in);
    out->api.idempotency_key = binary_get_text(&in);
    out->api.peer = binary_get_text(&in);
    out->api.answer = binary_get_text(&in);
    out->api.answer_issued_us = binary_get_u64(&in);
    out->api.open_publish = binary_get_u8(&in);
    out->api.origin_may_change = binary_get_u8(&in);
    out->api.body = in.rest;
    return !in.failed;
}

void message_send_reply(struct channel *channel, const struct message_reply *message)
{
    struct buffer *out = channel_begin(channel, MESSAGE_REPLY);
    binary_put_u64(out, message->request);
    binary_put_u8(out, message->is_last);
    binary_put_u8(out, message->code);
    binary_put_text(out, message->piece);
    channel_end(channel);
}

bool message_decode_reply(struct text body, struct message_reply *out)
{
    struct binary_reader in = {.rest = body};
    out->request = binary_get_u64(&in);
    out->is_last = binary_get_u8(&in);
    out->code = binary_get_u8(&in);
    out->piece = binary_get_text(&in);
    return binary_is_done(&in) && out->code < ERROR_CODE_COUNT;
}
