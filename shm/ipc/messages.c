/* Encodes and decodes each message between the master and a worker. */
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
    binary_put_u64(out, message->serial);
    binary_put_u32(out, message->worker_slot);
    binary_put_u32(out, message->worker_slots);
    binary_put_u32(out, (uint32_t)message->stream_table_fd);
    binary_put_u32(out, (uint32_t)message->worker_load_fd);
    binary_put_u32(out, (uint32_t)message->wake_fd);
    binary_put_u32(out, (uint32_t)message->log_fd);
    binary_put_u32(out, (uint32_t)message->history_fd);
    binary_put_u32(out, (uint32_t)message->index_fd);
    binary_put_u32(out, message->listener_count);
    for (size_t i = 0; i < message->listener_count; i++) {
        binary_put_u32(out, (uint32_t)message->listeners[i].fd);
        binary_put_u8(out, message->listeners[i].inherited);
    }
    channel_end(channel);
}

bool message_decode_start(struct text body, struct message_start *out)
{
    struct binary_reader in = {.rest = body};
    out->serial = binary_get_u64(&in);
    out->worker_slot = binary_get_u32(&in);
    out->worker_slots = binary_get_u32(&in);
    out->stream_table_fd = (int)binary_get_u32(&in);
    out->worker_load_fd = (int)binary_get_u32(&in);
    out->wake_fd = (int)binary_get_u32(&in);
    out->log_fd = (int)binary_get_u32(&in);
    out->history_fd = (int)binary_get_u32(&in);
    out->index_fd = (int)binary_get_u32(&in);
    out->listener_count = binary_get_u32(&in);
    if (out->listener_count > CONFIG_MAX_LISTENERS || out->worker_slot >= out->worker_slots)
        return false;
    for (size_t i = 0; i < out->listener_count; i++) {
        out->listeners[i].fd = (int)binary_get_u32(&in);
        out->listeners[i].inherited = binary_get_u8(&in);
    }
    return binary_is_done(&in);
}

void message_send_config(struct channel *channel, const struct message_config *message)
{
    struct buffer *out = channel_begin(channel, MESSAGE_CONFIG);
    binary_put_u64(out, message->request);
    binary_put_text(out, message->bundle);
    channel_end(channel);
}

bool message_decode_config(struct text body, struct message_config *out)
{
    struct binary_reader in = {.rest = body};
    out->request = binary_get_u64(&in);
    out->bundle = binary_get_text(&in);
    return binary_is_done(&in);
}

void message_send_revoke(struct channel *channel, const struct message_revoke *message)
{
    struct buffer *out = channel_begin(channel, MESSAGE_REVOKE);
    binary_put_u64(out, message->request);
    binary_put_text(out, message->revocation.subject);
    binary_put_u64(out, message->revocation.issued_by_us);
    binary_put_u64(out, message->revocation.until_ms);
    binary_put_u64(out, message->sent_ms);
    channel_end(channel);
}

bool message_decode_revoke(struct text body, struct message_revoke *out)
{
    struct binary_reader in = {.rest = body};
    out->request = binary_get_u64(&in);
    out->revocation.subject = binary_get_text(&in);
    out->revocation.issued_by_us = binary_get_u64(&in);
    out->revocation.until_ms = binary_get_u64(&in);
    out->sent_ms = binary_get_u64(&in);
    return binary_is_done(&in) && out->revocation.subject.bytes;
}

void message_send_end(struct channel *channel, const struct message_end *message)
{
    struct buffer *out = channel_begin(channel, MESSAGE_END);
    binary_put_u64(out, message->request);
    binary_put_u8(out, message->filter.by_handle);
    binary_put_u32(out, message->filter.handle.index);
    binary_put_u32(out, message->filter.handle.generation);
    binary_put_text(out, message->filter.topic);
    binary_put_text(out, message->filter.subject);
    binary_put_u8(out, message->reason);
    binary_put_u64(out, message->sent_ms);
    channel_end(channel);
}

bool message_decode_end(struct text body, struct message_end *out)
{
    struct binary_reader in = {.rest = body};
    out->request = binary_get_u64(&in);
    out->filter.by_handle = binary_get_u8(&in);
    out->filter.handle.index = binary_get_u32(&in);
    out->filter.handle.generation = binary_get_u32(&in);
    out->filter.topic = binary_get_text(&in);
    out->filter.subject = binary_get_text(&in);
    out->reason = binary_get_u8(&in);
    out->sent_ms = binary_get_u64(&in);
    return binary_is_done(&in) && reason_name(out->reason);
}

void message_send_done(struct channel *channel, const struct message_done *message)
{
    struct buffer *out = channel_begin(channel, MESSAGE_DONE);
    binary_put_u64(out, message->request);
    binary_put_u64(out, message->count);
    channel_end(channel);
}

bool message_decode_done(struct text body, struct message_done *out)
{
    struct binary_reader in = {.rest = body};
    out->request = binary_get_u64(&in);
    out->count = binary_get_u64(&in);
    return binary_is_done(&in);
}

static void send_publish_as(struct channel *channel, enum message_type type,
                            const struct message_publish *message)
{
    struct buffer *out = channel_begin(channel, type);
    binary_put_u64(out, message->request);
    binary_put_u64(out, message->deadline_ms);
    binary_put_text(out, message->publication);
    channel_end(channel);
}

void message_send_publish(struct channel *channel, const struct message_publish *message)
{
    send_publish_as(channel, MESSAGE_PUBLISH, message);
}

void message_send_relay(struct channel *channel, const struct message_publish *message)
{
    send_publish_as(channel, MESSAGE_RELAY, message);
}

bool message_decode_publish(struct text body, struct message_publish *out)
{
    struct binary_reader in = {.rest = body};
    out->request = binary_get_u64(&in);
    out->deadline_ms = binary_get_u64(&in);
    out->publication = binary_get_text(&in);
    return binary_is_done(&in);
}

void message_send_published(struct channel *channel, const struct message_published *message)
{
    struct buffer *out = channel_begin(channel, MESSAGE_PUBLISHED);
    binary_put_u64(out, message->request);
    binary_put_u8(out, message->code);
    binary_put_text(out, message->text);
    binary_put_u64(out, message->stored);
    channel_end(channel);
}

bool message_decode_published(struct text body, struct message_published *out)
{
    struct binary_reader in = {.rest = body};
    out->request = binary_get_u64(&in);
    out->code = binary_get_u8(&in);
    out->text = binary_get_text(&in);
    out->stored = binary_get_u64(&in);
    return binary_is_done(&in) && out->code < ERROR_CODE_COUNT;
}

void message_send_suspect(struct channel *channel, uint64_t position)
{
    binary_put_u64(channel_begin(channel, MESSAGE_SUSPECT), position);
    channel_end(channel);
}

bool message_decode_suspect(struct text body, uint64_t *position)
{
    struct binary_reader in = {.rest = body};
    *position = binary_get_u64(&in);
    return binary_is_done(&in);
}
