/* Encodes and decodes the KEY_SET, ASK and ANSWER messages. */
#include "shm/ipc/auth_messages.h"

#include "base/util/binary_codec.h"

void message_send_key_set(struct channel *channel, const struct message_key_set *message)
{
    struct buffer *out = channel_begin(channel, MESSAGE_KEY_SET);
    binary_put_text(out, message->issuer);
    binary_put_text(out, message->jwks);
    channel_end(channel);
}

bool message_decode_key_set(struct text body, struct message_key_set *out)
{
    struct binary_reader in = {.rest = body};
    out->issuer = binary_get_text(&in);
    out->jwks = binary_get_text(&in);
    return binary_is_done(&in) && out->jwks.bytes;
}

void message_send_ask(struct channel *channel, const struct message_ask *message)
{
    struct buffer *out = channel_begin(channel, MESSAGE_ASK);
    binary_put_u64(out, message->request);
    binary_put_text(out, message->issuer);
    binary_put_text(out, message->cookie);
    binary_put_text(out, message->authorization);
    binary_put_text(out, message->body);
    channel_end(channel);
}

bool message_decode_ask(struct text body, struct message_ask *out)
{
    struct binary_reader in = {.rest = body};
    out->request = binary_get_u64(&in);
    out->issuer = binary_get_text(&in);
    out->cookie = binary_get_text(&in);
    out->authorization = binary_get_text(&in);
    out->body = binary_get_text(&in);
    return binary_is_done(&in) && (out->issuer.bytes || out->body.bytes);
}

void message_send_answer(struct channel *channel, const struct message_answer *message)
{
    struct buffer *out = channel_begin(channel, MESSAGE_ANSWER);
    binary_put_u64(out, message->request);
    binary_put_u8(out, message->code);
    binary_put_text(out, message->text);
    binary_put_u64(out, message->issued_us);
    channel_end(channel);
}

bool message_decode_answer(struct text body, struct message_answer *out)
{
    struct binary_reader in = {.rest = body};
    out->request = binary_get_u64(&in);
    out->code = binary_get_u8(&in);
    out->text = binary_get_text(&in);
    out->issued_us = binary_get_u64(&in);
    return binary_is_done(&in) && out->code < ERROR_CODE_COUNT;
}
