/* For each topic and prefix, the last position that was evicted, in a table of fixed size.
 *
 * A key hashes to one set. A full set forgets its oldest key and raises its floor to that key's
 * position, so a key that is absent lost nothing after the floor. One process writes; the others
 * read without waiting. */
#pragma once

#include "base/util/binary_codec.h"
#include "base/util/hash_table.h"
#include "shm/log/reader.h"

#define EVICTION_MARK_SETS 32768
#define EVICTION_MARK_WAYS 7

struct eviction_mark_set {
    _Alignas(128) _Atomic uint64_t forgotten_through; /* no key in the set is older */
    _Atomic uint64_t hashes[EVICTION_MARK_WAYS];      /* 0: free */
    _Atomic uint64_t positions[EVICTION_MARK_WAYS];
};

/* All zeros, with a random key, is an empty table. */
struct eviction_marks {
    struct hash_key key;
    /* A bit for each set, so that the pages of unused sets are never touched. */
    _Atomic uint64_t used[EVICTION_MARK_SETS / 64];
    struct eviction_mark_set sets[EVICTION_MARK_SETS];
};

/* Notes the eviction of an entry on these topics, which are joined by LF. */
void eviction_marks_add(struct eviction_marks *table, struct text topics, uint64_t position);

/* What is known of a topic or a prefix wildcard; `through` is 0 if it lost nothing. */
struct log_loss eviction_marks_find(const struct eviction_marks *table, struct text selector);

void eviction_marks_encode(const struct eviction_marks *table, struct buffer *out);
/* Fills an empty table. */
void eviction_marks_decode(struct eviction_marks *table, struct binary_reader *reader);
