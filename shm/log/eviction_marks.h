/* For each topic and prefix, the last position that was evicted, in a table of fixed size.
 *
 * A key hashes to one set. A full set forgets its oldest key and raises its floor to that key's
 * position, so a key that is absent lost nothing after the floor. One process writes; the others
 * read without waiting. */
#pragma once

#include "base/util/binary_codec.h"
#include "base/util/hash_table.h"
#include "shm/log/reader.h"

#define TOMBSTONE_SETS 32768
#define TOMBSTONE_WAYS 7

struct tombstone_set {
    _Alignas(128) _Atomic uint64_t floor;    /* no key in the set is older */
    _Atomic uint64_t hashes[TOMBSTONE_WAYS]; /* 0: free */
    _Atomic uint64_t positions[TOMBSTONE_WAYS];
};

/* All zeros, with a random key, is an empty table. */
struct tombstones {
    struct hash_key key;
    /* A bit for each set, so that the pages of unused sets are never touched. */
    _Atomic uint64_t used[TOMBSTONE_SETS / 64];
    struct tombstone_set sets[TOMBSTONE_SETS];
};

/* Notes the eviction of an entry on these topics, which are joined by LF. */
void tombstones_add(struct tombstones *table, struct text topics, uint64_t position);

/* What is known of a topic or a prefix wildcard; `through` is 0 if it lost nothing. */
struct log_loss tombstones_find(const struct tombstones *table, struct text selector);

void tombstones_encode(const struct tombstones *table, struct buffer *out);
/* Fills an empty table. */
void tombstones_decode(struct tombstones *table, struct wire_reader *reader);
