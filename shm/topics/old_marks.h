/* The eviction marks of a folder that was migrated from history format 1.
 *
 * Format 1 remembered the last evicted position of a topic or wildcard under a hash of its name, so
 * the marks cannot become rows. They are kept in a key space of their own until forget_after has
 * passed. Each hash belongs to one of OLD_MARK_SETS sets. A set that overflowed has a floor: a name
 * without a mark lost nothing after that position. */
#pragma once

#include "shm/topics/index_reader.h"

#define OLD_MARK_SETS 32768

/* The value of either key is a position, as a varint. */
struct text old_mark_key(uint64_t hash, struct key_bytes *out);
struct text old_floor_key(uint64_t set, struct key_bytes *out);

struct old_mark {
    uint64_t position; /* 0: nothing was lost */
    bool is_certain;
};

/* A wildcard must be no deeper than TOPIC_PREFIX_DEPTH. */
enum index_result old_mark_find(struct index_reader *index, struct text selector,
                                struct old_mark *out);
