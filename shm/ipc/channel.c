/* Frames, queues and dispatches the messages of a channel. An error is recorded where it occurs and
 * reported later from the event loop, so `broken` never runs inside a caller's send. */
#include "shm/ipc/channel.h"

#include "base/os/handover.h"

#include <endian.h>
#include <errno.h>
#include <event2/event.h>
#include <stdlib.h>
#include <unistd.h>

/* A frame is the body's 32-bit length, the type, and the body. */
#define HEADER_BYTES 5
#define READ_BYTES ((size_t)64 << 10)
/* A buffer that has grown larger than this is freed when it becomes empty. */
#define KEPT_BYTES ((size_t)256 << 10)
#define MAX_DEFERRED_BYTES ((size_t)8 << 20)

struct channel {
    struct channel_side side;
    struct event *readable, *writable;
    struct channel_handlers handlers;
    void *context;
    struct buffer in, out, deferred;
    size_t sent;        /* how many bytes of `out` have been sent */
    size_t frame_start; /* the offset in `out` of the message being built */
    bool waits_for_room;
    const char *error; /* the first failure; `broken` is called with it from the event loop */
};

static void set_error(struct channel *channel, const char *error)
{
    if (channel->error)
        return;
    channel->error = error;
    event_active(channel->writable, EV_WRITE, 0);
}

static void consume(struct buffer *buffer, size_t length)
{
    buffer_consume(buffer, length);
    if (buffer->length == 0 && buffer->capacity > KEPT_BYTES)
        buffer_free(buffer);
}

static void flush(struct channel *channel)
{
    struct text unsent = text_skip(buffer_text(&channel->out), channel->sent);
    if (channel->error || unsent.length == 0)
        return;
    ssize_t sent = write(channel->side.fds[CHANNEL_OUT], unsent.bytes, unsent.length);
    if (sent < 0 && errno != EAGAIN && errno != EINTR) {
        set_error(channel, "the other process has gone");
        return;
    }
    channel->sent += sent > 0 ? (size_t)sent : 0;
    channel->waits_for_room = channel->sent < channel->out.length;
    /* Compact only when half is sent. Doing so after every short write takes quadratic time. */
    if (channel->sent >= channel->out.length / 2) {
        consume(&channel->out, channel->sent);
        channel->sent = 0;
    }
    if (channel->waits_for_room && event_add(channel->writable, NULL) != 0)
        set_error(channel, "out of memory");
}

static void on_writable(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct channel *channel = context;
    flush(channel);
    if (channel->error) {
        event_del(channel->readable);
        event_del(channel->writable);
        channel->handlers.broken(channel->context, channel->error);
    }
}

static void dispatch(struct channel *channel)
{
    struct text rest = buffer_text(&channel->in);
    while (!channel->error && rest.length >= HEADER_BYTES) {
        struct binary_reader reader = {.rest = rest};
        uint32_t length = binary_get_u32(&reader);
        uint8_t type = binary_get_u8(&reader);
        struct text body = binary_get_bytes(&reader, length);
        if (length > CHANNEL_MAX_MESSAGE_BYTES)
            set_error(channel, "a message was too long");
        if (reader.failed || channel->error)
            break;
        if (!channel->handlers.message(channel->context, type, body))
            set_error(channel, "a message was malformed");
        rest = reader.rest;
    }
    consume(&channel->in, channel->in.length - rest.length);
}

/* channel_resume_deferred also activates this, when there may be nothing to read. */
static void on_readable(evutil_socket_t fd, short what, void *context)
{
    (void)what;
    struct channel *channel = context;
    char *to = buffer_reserve(&channel->in, READ_BYTES);
    if (!to) {
        set_error(channel, "out of memory");
        return;
    }
    ssize_t got = read(fd, to, READ_BYTES);
    bool has_gone = got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR);
    channel->in.length += got > 0 ? (size_t)got : 0;
    dispatch(channel);
    if (has_gone)
        set_error(channel, "the other process has gone");
}

struct channel *channel_new(struct event_base *base, struct channel_side side,
                            const struct channel_handlers *handlers, void *context)
{
    struct channel *channel = malloc(sizeof *channel);
    if (!channel) {
        channel_side_close(side);
        return NULL;
    }
    *channel = (struct channel){
        .side = side,
        .readable =
            event_new(base, side.fds[CHANNEL_IN], EV_READ | EV_PERSIST, on_readable, channel),
        .writable = event_new(base, side.fds[CHANNEL_OUT], EV_WRITE, on_writable, channel),
        .handlers = *handlers,
        .context = context,
    };
    if (!channel->readable || !channel->writable || event_add(channel->readable, NULL) != 0) {
        channel_free(channel);
        return NULL;
    }
    return channel;
}

void channel_free(struct channel *channel)
{
    if (!channel)
        return;
    if (channel->readable)
        event_free(channel->readable);
    if (channel->writable)
        event_free(channel->writable);
    channel_side_close(channel->side);
    buffer_free(&channel->in);
    buffer_free(&channel->out);
    buffer_free(&channel->deferred);
    free(channel);
}

struct buffer *channel_begin(struct channel *channel, uint8_t type)
{
    channel->frame_start = channel->out.length;
    binary_put_u32(&channel->out, 0);
    binary_put_u8(&channel->out, type);
    return &channel->out;
}

void channel_end(struct channel *channel)
{
    struct buffer *out = &channel->out;
    if (out->failed)
        set_error(channel, "out of memory");
    else if (channel_queued_bytes(channel) > CHANNEL_MAX_QUEUE_BYTES)
        set_error(channel, "the other process does not read");
    if (channel->error) {
        out->length = channel->frame_start;
        return;
    }
    uint32_t length = htole32((uint32_t)(out->length - channel->frame_start - HEADER_BYTES));
    memcpy(out->bytes + channel->frame_start, &length, sizeof length);
    if (!channel->waits_for_room)
        event_active(channel->writable, EV_WRITE, 0);
}

bool channel_flush(struct channel *channel)
{
    if (channel->waits_for_room || channel_queued_bytes(channel) == 0)
        return false;
    flush(channel);
    return channel_queued_bytes(channel) == 0;
}

size_t channel_queued_bytes(const struct channel *channel)
{
    return channel->out.length - channel->sent;
}

void channel_pause(struct channel *channel, bool paused)
{
    if (!channel->error &&
        (paused ? event_del(channel->readable) : event_add(channel->readable, NULL)) != 0)
        set_error(channel, "out of memory");
}

void channel_send_descriptors(struct channel *channel, const int *fds, size_t count)
{
    if (!channel_side_send_descriptors(channel->side, fds, count))
        set_error(channel, "descriptors could not be sent to it");
}

bool channel_take_descriptors(struct channel *channel, int *fds, size_t count)
{
    return channel_side_receive_descriptors(channel->side, fds, count);
}

void channel_defer(struct channel *channel, uint8_t type, struct text body)
{
    binary_put_u32(&channel->deferred, (uint32_t)body.length);
    binary_put_u8(&channel->deferred, type);
    buffer_append_text(&channel->deferred, body);
    if (channel->deferred.failed)
        set_error(channel, "out of memory");
    else if (channel->deferred.length > MAX_DEFERRED_BYTES)
        channel_pause(channel, true);
}

void channel_resume_deferred(struct channel *channel)
{
    if (channel->deferred.length == 0 || channel->error)
        return;
    buffer_append_text(&channel->deferred, buffer_text(&channel->in));
    buffer_free(&channel->in);
    channel->in = channel->deferred;
    channel->deferred = (struct buffer){0};
    channel_pause(channel, false);
    event_active(channel->readable, EV_READ, 0);
}

void channel_save(struct channel *channel, struct buffer *out)
{
    flush(channel);
    for (size_t i = 0; i < CHANNEL_SIDE_FDS; i++)
        handover_put_descriptor(out, channel->side.fds[i]);
    binary_put_u8(out, channel->error != NULL);
    binary_put_text(out, buffer_text(&channel->deferred));
    binary_put_text(out, buffer_text(&channel->in));
    binary_put_text(out, text_skip(buffer_text(&channel->out), channel->sent));
}

struct channel *channel_restore(struct event_base *base, struct binary_reader *in,
                                const struct channel_handlers *handlers, void *context)
{
    struct channel_side side;
    for (size_t i = 0; i < CHANNEL_SIDE_FDS; i++)
        side.fds[i] = handover_get_descriptor(in);
    struct channel *channel = channel_new(base, side, handlers, context);
    if (!channel)
        return NULL;
    if (binary_get_u8(in))
        set_error(channel, "it broke before the upgrade");
    buffer_append_text(&channel->in, binary_get_text(in));
    buffer_append_text(&channel->in, binary_get_text(in));
    buffer_append_text(&channel->out, binary_get_text(in));
    if (channel->out.failed)
        set_error(channel, "out of memory");
    event_active(channel->readable, EV_READ, 0);
    event_active(channel->writable, EV_WRITE, 0);
    return channel;
}
