/* What is on its way to one admin client. Append whole lines to `lines`, then flush. Writers keep
 * the bound, by outlet_is_full. */
#pragma once

#include "base/util/buffer.h"

#define OUTLET_FULL_BYTES (4u << 20)

struct outlet {
    struct buffer lines;
    size_t sent;
    /* The client takes nothing any more. What it has asked for is still done. */
    bool is_broken;
};

static inline size_t outlet_backlog(const struct outlet *outlet)
{
    return outlet->lines.length - outlet->sent;
}

static inline bool outlet_is_full(const struct outlet *outlet)
{
    return outlet_backlog(outlet) >= OUTLET_FULL_BYTES;
}

/* Writes what the socket takes. Out of memory, it shuts the socket rather than skip a line. */
void outlet_flush(struct outlet *outlet, int fd);
