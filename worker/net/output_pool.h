/* The buffers for connections' unsent bytes. A connection holds one only while it has such bytes,
 * so the pool keeps a bounded number of empty ones for reuse. */
#pragma once

#include "base/util/buffer.h"

struct output {
    struct buffer bytes;
    struct output *next_spare;
    size_t counted_bytes; /* what this adds to the unsent_bytes counter */
};

/* A zeroed pool is empty. */
struct output_pool {
    struct output *spares;
    size_t spare_bytes;
};

/* Returns an empty output, or NULL if memory runs out. */
struct output *output_pool_take(struct output_pool *pool);
/* Keeps the output for reuse, or frees it. */
void output_pool_give_back(struct output_pool *pool, struct output *output);
void output_pool_free(struct output_pool *pool);
