/* The spares are a stack, so the buffer that is taken is the likeliest to be in the CPU's cache. */
#include "worker/net/output_pool.h"

#include <stdlib.h>

#define MAX_SPARE_BYTES ((size_t)256 << 10)

static size_t size_of(const struct output *output)
{
    return sizeof *output + output->bytes.capacity;
}

static void free_output(struct output *output)
{
    buffer_free(&output->bytes);
    free(output);
}

struct output *output_pool_take(struct output_pool *pool)
{
    struct output *output = pool->spares;
    if (!output)
        return calloc(1, sizeof *output);
    pool->spares = output->next_spare;
    pool->spare_bytes -= size_of(output);
    return output;
}

void output_pool_give_back(struct output_pool *pool, struct output *output)
{
    if (pool->spare_bytes + size_of(output) > MAX_SPARE_BYTES) {
        free_output(output);
        return;
    }
    buffer_clear(&output->bytes);
    output->next_spare = pool->spares;
    pool->spares = output;
    pool->spare_bytes += size_of(output);
}

void output_pool_free(struct output_pool *pool)
{
    while (pool->spares)
        free_output(output_pool_take(pool));
}
