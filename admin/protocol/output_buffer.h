/* What is on its way to one admin client. Append whole lines to `lines`, then flush. Writers keep
 * the bound, by output_buffer_is_full. */
#pragma once

#include "base/util/buffer.h"

#define OUTPUT_BUFFER_FULL_BYTES (4u << 20)

struct output_buffer {
    struct buffer lines;
    size_t sent;
    /* The client takes nothing any more. What it has asked for is still done. */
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

/* Writes what the socket takes. Out of memory, it shuts the socket rather than skip a line. */
void output_buffer_flush(struct output_buffer *output, int fd);
