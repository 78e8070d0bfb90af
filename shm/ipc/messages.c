#include "shm/ipc/messages.h"

#include "base/util/binary_codec.h"

void message_send_empty(struct channel *channel, enum message_type type)
{
    channel_begin(channel, type);
    channel_end(channel);
}

void message_send_start(struct channel *channel, const struct message_start *message)
{
    struct buffer *out = channel_begin(channel, MESSAGE_START);
    wire_put_u64(out, message->serial);
    wire_put_u32(out, message->seat);
    wire_put_u32(out, message->seats);
    wire_put_u32(out, (uint32_t)message->slab_fd);
    wire_put_u32(out, (uint32_t)message->board_fd);
    wire_put_u32(out, (uint32_t)message->wake_fd);
    wire_put_u32(out, (uint32_t)message->log_fd);
    wire_put_u32(out, (uint32_t)message->history_fd);
    wire_put_u32(out, message->listener_count);
    for (size_t i = 0; i < message->listener_count; i++) {
        wire_put_u32(out, (uint32_t)message->listeners[i].fd);
        wire_put_u8(out, message->listeners[i].inherited);
    }
    buffer_append(out, message->ticket_keys, sizeof message->ticket_keys);
    channel_end(channel);
}

bool message_decode_start(struct text body, struct message_start *out)
{
    struct wire_reader in = {.rest = body};
    out->serial = wire_get_u64(&in);
    out->seat = wire_get_u32(&in);
    out->seats = wire_get_u32(&in);
    out->slab_fd = (int)wire_get_u32(&in);
    out->board_fd = (int)wire_get_u32(&in);
    out->wake_fd = (int)wire_get_u32(&in);
    out->log_fd = (int)wire_get_u32(&in);
    out->history_fd = (int)wire_get_u32(&in);
    out->listener_count = wire_get_u32(&in);
    if (out->listener_count > CONFIG_MAX_LISTENERS || out->seat >= out->seats)
        return false;
    for (size_t i = 0; i < out->listener_count; i++) {
        out->listeners[i].fd = (int)wire_get_u32(&in);
        out->listeners[i].inherited = wire_get_u8(&in);
    }
    struct text keys = wire_get_bytes(&in, sizeof out->ticket_keys);
    if (!wire_is_done(&in))
        return false;
    memcpy(out->ticket_keys, keys.bytes, keys.length);
    return true;
}

void message_send_config(struct channel *channel, const struct message_config *message)
{
    struct buffer *out = channel_begin(channel, MESSAGE_CONFIG);
    wire_put_u64(out, message->request);
    wire_put_text(out, message->bundle);
    channel_end(channel);
}

bool message_decode_config(struct text body, struct message_config *out)
{
    struct wire_reader in = {.rest = body};
    out->request = wire_get_u64(&in);
    out->bundle = wire_get_text(&in);
    return wire_is_done(&in);
}

void message_send_revoke(struct channel *channel, const struct message_revoke *message)
{
    struct buffer *out = channel_begin(channel, MESSAGE_REVOKE);
    wire_put_text(out, message->subject);
    wire_put_u64(out, message->issued_by);
    wire_put_u64(out, message->until_ms);
    channel_end(channel);
}

bool message_decode_revoke(struct text body, struct message_revoke *out)
{
    struct wire_reader in = {.rest = body};
    out->subject = wire_get_text(&in);
    out->issued_by = wire_get_u64(&in);
    out->until_ms = wire_get_u64(&in);
    return wire_is_done(&in);
}

void message_send_end(struct channel *channel, const struct message_end *message)
{
    struct buffer *out = channel_begin(channel, MESSAGE_END);
    wire_put_u64(out, message->request);
    wire_put_u8(out, message->choice.by_handle);
    wire_put_u32(out, message->choice.handle.index);
    wire_put_u32(out, message->choice.handle.generation);
    wire_put_text(out, message->choice.topic);
    wire_put_text(out, message->choice.subject);
    wire_put_u8(out, message->reason);
    wire_put_u64(out, message->sent_ms);
    channel_end(channel);
}

bool message_decode_end(struct text body, struct message_end *out)
{
    struct wire_reader in = {.rest = body};
    out->request = wire_get_u64(&in);
    out->choice.by_handle = wire_get_u8(&in);
    out->choice.handle.index = wire_get_u32(&in);
    out->choice.handle.generation = wire_get_u32(&in);
    out->choice.topic = wire_get_text(&in);
    out->choice.subject = wire_get_text(&in);
    out->reason = wire_get_u8(&in);
    out->sent_ms = wire_get_u64(&in);
    return wire_is_done(&in) && reason_name(out->reason);
}

void message_send_done(struct channel *channel, const struct message_done *message)
{
    struct buffer *out = channel_begin(channel, MESSAGE_DONE);
    wire_put_u64(out, message->request);
    wire_put_u64(out, message->count);
    channel_end(channel);
}

bool message_decode_done(struct text body, struct message_done *out)
{
    struct wire_reader in = {.rest = body};
    out->request = wire_get_u64(&in);
    out->count = wire_get_u64(&in);
    return wire_is_done(&in);
}

void message_send_publish(struct channel *channel, const struct message_publish *message)
{
    struct buffer *out = channel_begin(channel, MESSAGE_PUBLISH);
    wire_put_u64(out, message->request);
    wire_put_u64(out, message->deadline_ms);
    wire_put_text(out, message->publication);
    channel_end(channel);
}

bool message_decode_publish(struct text body, struct message_publish *out)
{
    struct wire_reader in = {.rest = body};
    out->request = wire_get_u64(&in);
    out->deadline_ms = wire_get_u64(&in);
    out->publication = wire_get_text(&in);
    return wire_is_done(&in);
}

void message_send_published(struct channel *channel, const struct message_published *message)
{
    struct buffer *out = channel_begin(channel, MESSAGE_PUBLISHED);
    wire_put_u64(out, message->request);
    wire_put_u8(out, message->code);
    wire_put_text(out, message->text);
    channel_end(channel);
}

bool message_decode_published(struct text body, struct message_published *out)
{
    struct wire_reader in = {.rest = body};
    out->request = wire_get_u64(&in);
    out->code = wire_get_u8(&in);
    out->text = wire_get_text(&in);
    return wire_is_done(&in) && out->code < PROBLEM_CODE_COUNT;
}
