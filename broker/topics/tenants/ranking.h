/* Knows the largest tenant of each segment list. It is a cache of the accounts in the index, and
 * its memory is bounded: when it is full, a tenant gets in only in place of a smaller one. */
#pragma once

#include "base/util/buffer.h"
#include "base/util/hash_table.h"
#include "shm/log/shared_state.h"

#define RANKING_MAX_BYTES (8u << 20)
/* A list may hold this many tenants even when the others have used up the memory. */
#define RANKING_LEAST_PER_LIST 64

/* All zeros is an empty ranking. Set `hash_key` to a random key before adding to it. */
struct ranking {
    struct hash_key hash_key;
    struct ranked_list {
        struct hash_table by_name;
        struct buffer heap; /* pointers to the entries, largest first */
    } lists[LOG_SEGMENT_LISTS];
    size_t bytes;
    bool is_partial; /* a tenant has been left out; the owner resets this */
};

void ranking_clear(struct ranking *ranking);
/* A size of 0 removes the tenant from the list. */
void ranking_set(struct ranking *ranking, unsigned list_index, struct text tenant, uint64_t size);
/* Absent if the list has no tenant. The text is valid until the next change. */
struct text ranking_largest(const struct ranking *ranking, unsigned list_index);
