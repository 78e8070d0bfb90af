/* Framed messages over a stream socket between two of our processes, on an event loop.
 *
 * Sending never blocks: messages queue, and leave in one write later in the loop's turn. */
#pragma once

#include "base/util/buffer.h"

#define CHANNEL_MAX_MESSAGE_BYTES (20u << 20)
#define CHANNEL_MAX_QUEUE_BYTES (64u << 20)

struct event_base;
struct channel;

/* Neither may free the channel... */
struct channel_handlers {
    /* False if the message is malformed, which breaks the channel. */
    bool (*message)(void *context, uint8_t type, struct text body);
    /* ...except this one, which comes once and last: on EOF, an error, a malformed message or a
     * full queue. */
    void (*broken)(void *context, const char *cause);
};

/* Takes over `fd`, even on failure, and makes it non-blocking. NULL without memory. */
struct channel *channel_new(struct event_base *base, int fd,
                            const struct channel_handlers *handlers, void *context);
void channel_free(struct channel *channel);

/* Append the body to the buffer that channel_begin returns, then call channel_end. */
struct buffer *channel_begin(struct channel *channel, uint8_t type);
void channel_end(struct channel *channel);

size_t channel_queued_bytes(const struct channel *channel);

/* Back-pressure: stops or resumes reading. Messages already read are still handed over. */
void channel_pause(struct channel *channel, bool paused);
