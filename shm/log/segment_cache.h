/* A reader's private cache of segment blocks and open files, both of fixed size.
 *
 * Blocks are read with pread and checked once, when they are loaded. So a failing disk cannot raise
 * SIGBUS, and a file that changes later cannot change bytes that were checked. */
#pragma once

#include "shm/log/segment_table.h"

struct segment_cache;

/* Borrows `folder`. Returns NULL if out of memory. */
struct segment_cache *segment_cache_new(int folder, bool may_block);
void segment_cache_free(struct segment_cache *cache);

enum block_result {
    BLOCK_FOUND,   /* *out is valid until the next call */
    BLOCK_ABSENT,  /* the block is intact, and has no such record */
    BLOCK_DAMAGED, /* no such record, but some of the block is unreadable */
    BLOCK_RETRY,   /* errno is EAGAIN if the data is being read ahead, or says what ran out */
};

enum block_result segment_cache_find(struct segment_cache *cache, const struct log_place *place,
                                     uint64_t position, struct record *out);

/* Closes every file, so that removed ones free their space, and drops the blocks that were not used
 * since the last call. */
void segment_cache_trim(struct segment_cache *cache);
