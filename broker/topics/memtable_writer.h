/* Writes a memtable (shm/topics/memtable.h). Each change becomes visible with one atomic store, so
 * readers see a consistent memtable wherever the master is stopped. */
#pragma once

#include "shm/topics/memtable.h"

struct memtable_writer {
    struct memtable *table;
    size_t used; /* the offset of the first free byte */
    size_t keys;
};

/* Empties the memtable. Readers of its earlier generation notice that. */
void memtable_start(struct memtable_writer *writer, struct memtable *table, uint64_t generation);

/* These return false if the memtable has reached MEMTABLE_BYTES. An empty value removes the key's
 * value. A key's postings must be added in increasing order; a repeat of the last one is ignored.
 */
bool memtable_set(struct memtable_writer *writer, const struct index_key *key, struct text value);
bool memtable_add_posting(struct memtable_writer *writer, const struct index_key *key,
                          uint64_t posting);
