/* Remembers the last evicted position of each topic and topic prefix, so that a resuming subscriber
 * can be told whether it missed anything.
 *
 * The table has a fixed size and is set-associative: each key (a topic or a prefix) hashes to one
 * small set. A full set forgets its oldest key, and raises `forgotten_through` to that key's
 * position. So a key that is absent from its set lost nothing after `forgotten_through`. One
 * process writes the table, and the others read it without locking. */
#pragma once

#include "base/util/binary_codec.h"
#include "base/util/hash_table.h"
#include "shm/log/reader.h"

#define EVICTION_MARK_SETS 32768
#define EVICTION_MARK_WAYS 7

struct eviction_mark_set {
    _Alignas(128) _Atomic uint64_t forgotten_through; /* no key in the set has a lower position */
    _Atomic uint64_t hashes[EVICTION_MARK_WAYS];      /* 0: free */
    _Atomic uint64_t positions[EVICTION_MARK_WAYS];
};

/* A zeroed struct with a random key is an empty table. */
struct eviction_marks {
    struct hash_key key;
    /* A bit for each set, so that the pages of unused sets are never touched. */
    _Atomic uint64_t used[EVICTION_MARK_SETS / 64];
    struct eviction_mark_set sets[EVICTION_MARK_SETS];
};

/* Records the eviction of an entry on these topics, which are joined by LF. */
void eviction_marks_add(struct eviction_marks *table, struct text topics, uint64_t position);

/* Looks up a topic or a prefix wildcard. `through` is 0 if nothing that matches was evicted. */
struct log_loss eviction_marks_find(const struct eviction_marks *table, struct text selector);

void eviction_marks_encode(const struct eviction_marks *table, struct buffer *out);
/* Fills an empty table. */
void eviction_marks_decode(struct eviction_marks *table, struct binary_reader *reader);
