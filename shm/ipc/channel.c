/* Frames, queues and dispatches the messages of a channel. An error is recorded where it occurs and
 * reported later from the event loop, so `broken` never runs inside a caller's send. */
#include "shm/ipc/channel.h"

#include "base/util/binary_codec.h"

#include <endian.h>
#include <errno.h>
#include <event2/event.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

/* A frame is the body's 32-bit length, the type, and the body. */
#define HEADER_BYTES 5
#define READ_BYTES ((size_t)64 << 10)
/* A buffer that has grown larger than this is freed when it becomes empty. */
#define KEPT_BYTES ((size_t)256 << 10)

struct channel {
    int fd;
    struct event *readable, *writable;
    struct channel_handlers handlers;
    void *context;
    struct buffer in, out;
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
    ssize_t sent = send(channel->fd, unsent.bytes, unsent.length, MSG_NOSIGNAL);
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

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    (void)what;
    struct channel *channel = context;
    char *to = buffer_reserve(&channel->in, READ_BYTES);
    if (!to) {
        set_error(channel, "out of memory");
        return;
    }
    ssize_t got = recv(fd, to, READ_BYTES, 0);
    if (got > 0) {
        channel->in.length += (size_t)got;
        dispatch(channel);
    } else if (got == 0 || (errno != EAGAIN && errno != EINTR)) {
        set_error(channel, "the other process has gone");
    }
}

struct channel *channel_new(struct event_base *base, int fd,
                            const struct channel_handlers *handlers, void *context)
{
    struct channel *channel = malloc(sizeof *channel);
    if (!channel) {
        close(fd);
        return NULL;
    }
    *channel = (struct channel){
        .fd = fd,
        .readable = event_new(base, fd, EV_READ | EV_PERSIST, on_readable, channel),
        .writable = event_new(base, fd, EV_WRITE, on_writable, channel),
        .handlers = *handlers,
        .context = context,
    };
    if (!channel->readable || !channel->writable || evutil_make_socket_nonblocking(fd) != 0 ||
        event_add(channel->readable, NULL) != 0) {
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
    close(channel->fd);
    buffer_free(&channel->in);
    buffer_free(&channel->out);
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
