/* The last evicted position of each topic and topic prefix, as history format 1 stored it. The log
 * keeps this table only until the topic index has been saved for the first time. A start without a
 * saved index copies it to the index; see shm/topics/old_marks.h.
 *
 * The table has a fixed size and is set-associative: each key (a topic or a prefix) hashes to one
 * small set. A full set forgets its oldest key, and raises `forgotten_through` to that key's
 * position. So a key that is absent from its set lost nothing after `forgotten_through`. */
#pragma once

#include "base/util/binary_codec.h"
#include "base/util/hash_table.h"

#define EVICTION_MARK_SETS 32768
#define EVICTION_MARK_WAYS 7
/* Prefixes have marks down to this many slashes. */
#define EVICTION_MARK_DEPTH 8

struct eviction_mark_set {
    uint64_t forgotten_through;          /* no key in the set has a lower position */
    uint64_t hashes[EVICTION_MARK_WAYS]; /* 0: free */
    uint64_t positions[EVICTION_MARK_WAYS];
};

struct eviction_marks {
    struct hash_key key;
    /* A bit for each set, so that the pages of unused sets are never touched. */
    uint64_t used[EVICTION_MARK_SETS / 64];
    struct eviction_mark_set sets[EVICTION_MARK_SETS];
};

/* Returns an empty table, or NULL with errno set. Release it with free. */
struct eviction_marks *eviction_marks_new(void);

static inline bool eviction_marks_uses_set(const struct eviction_marks *table, size_t index)
{
    return table->used[index / 64] >> index % 64 & 1;
}

/* Records the eviction of an entry on these topics, which are joined by LF. */
void eviction_marks_add(struct eviction_marks *table, struct text topics, uint64_t position);

void eviction_marks_encode(const struct eviction_marks *table, struct buffer *out);
/* Fills an empty table. */
void eviction_marks_decode(struct eviction_marks *table, struct binary_reader *reader);
