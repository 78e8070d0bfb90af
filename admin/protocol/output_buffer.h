/* The bytes that wait to be sent to one admin client. Append whole lines to `lines`, then flush.
 * The buffer does not enforce its limit: writers must check output_buffer_is_full. */
#pragma once

#include "base/util/buffer.h"

#define OUTPUT_BUFFER_FULL_BYTES (4u << 20)

struct output_buffer {
    struct buffer lines;
    size_t sent;
    /* The client can no longer receive, so output is discarded. The requests that it has sent are
     * still carried out. */
    bool is_broken;
};

static inline size_t output_buffer_backlog(const struct output_buffer *output)
{
    return output->lines.length - output->sent;
}

static inline bool output_buffer_is_full(const struct output_buffer *output)
{
    return output_buffer_backlog(output) >= OUTPUT_BUFFER_FULL_BYTES;
}

/* Writes as much as the socket accepts. If an append ran out of memory, it shuts the socket down,
 * so that the client never silently misses a line. */
void output_buffer_flush(struct output_buffer *output, int fd);
