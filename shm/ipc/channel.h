/* Framed messages between two of our processes, on an event loop.
 *
 * Sending never blocks. Messages are queued, and written together later in the same turn of the
 * loop. */
#pragma once

#include "base/util/binary_codec.h"
#include "shm/ipc/channel_side.h"

#define CHANNEL_MAX_MESSAGE_BYTES (20u << 20)
#define CHANNEL_MAX_QUEUE_BYTES (64u << 20)

struct event_base;
struct channel;

struct channel_handlers {
    /* Called for each message. It must not free the channel. It returns false if the message is
     * malformed, which breaks the channel. */
    bool (*message)(void *context, uint8_t type, struct text body);
    /* Called once, last, after EOF, an error, a malformed message or a full queue. It may free the
     * channel. */
    void (*broken)(void *context, const char *cause);
};

/* Takes ownership of `side`, even on failure. Returns NULL on failure. */
struct channel *channel_new(struct event_base *base, struct channel_side side,
                            const struct channel_handlers *handlers, void *context);
void channel_free(struct channel *channel);

/* Append the body to the buffer that channel_begin returns, then call channel_end. */
struct buffer *channel_begin(struct channel *channel, uint8_t type);
void channel_end(struct channel *channel);

/* Sends the queued messages now, instead of later in this turn of the loop. Returns true if there
 * were any, and they have all been sent. */
bool channel_flush(struct channel *channel);

size_t channel_queued_bytes(const struct channel *channel);

/* Stops or resumes reading, for back-pressure. Messages already read are still dispatched. */
void channel_pause(struct channel *channel, bool paused);

/* Sends descriptors at once. Send a message afterwards, on which the other process takes them. */
void channel_send_descriptors(struct channel *channel, const int *fds, size_t count);
/* Takes ownership of the descriptors that were sent first. Returns false unless there are `count`.
 */
bool channel_take_descriptors(struct channel *channel, int *fds, size_t count);

/* Keeps the message that is being handled for later. While many are kept, reading stops. */
void channel_defer(struct channel *channel, uint8_t type, struct text body);
/* Dispatches the deferred messages again, ahead of any others, and resumes reading. Do not call it
 * from `message`. */
void channel_resume_deferred(struct channel *channel);

/* These carry a channel through exec, with the bytes that are queued or deferred in either
 * direction; see base/os/handover.h. channel_restore returns NULL on failure. */
void channel_save(struct channel *channel, struct buffer *out);
struct channel *channel_restore(struct event_base *base, struct binary_reader *in,
                                const struct channel_handlers *handlers, void *context);
