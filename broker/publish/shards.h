/* A hash table in many parts. A table moves all of its nodes when it grows, and a million of them
 * would hold up the loop; the parts grow one at a time. All zeros is empty. */
#pragma once

#include "base/util/hash_table.h"

#define SHARDS 256

struct shards {
    struct hash_table tables[SHARDS];
};

/* By the high bits, since a table uses the low ones. */
static inline size_t shard_of(uint64_t hash)
{
    return (hash >> 48) % SHARDS;
}

static inline void shards_free(struct shards *shards, void (*release)(struct hash_node *))
{
    for (size_t i = 0; i < SHARDS; i++)
        hash_table_free(&shards->tables[i], release);
}
