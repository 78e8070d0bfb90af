/* Limits a rate for each of many names, with a burst of one second's worth. A name takes memory
 * only for a second after its last use. Names are given as keyed hashes. */
#pragma once

#include "base/util/hash_table.h"
#include "base/util/list.h"

/* Beyond this many names in one second, the least recently used gets a new burst early. */
#define RATE_TABLE_MAX_NAMES 262144

struct rate_table {
    struct hash_table by_hash;
    struct list by_use; /* least recent first */
};

void rate_table_init(struct rate_table *table);
/* Also takes a table that is all zeros. */
void rate_table_free(struct rate_table *table);

/* True if one more use keeps the name within `per_second`. Times are monotonic. */
bool rate_table_allows(const struct rate_table *table, uint64_t name, uint64_t per_second,
                       uint64_t now_us);
/* Counts a use that was allowed. Returns false if memory ran out. */
bool rate_table_charge(struct rate_table *table, uint64_t name, uint64_t per_second,
                       uint64_t now_us);
