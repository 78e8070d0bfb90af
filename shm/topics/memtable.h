/* A memtable holds the newest part of the topic index, in shared memory. This is its layout, and
 * how it is read; broker/topics/memtable_writer.c writes it.
 *
 * Entries are found through a hash table, and walked in order through a skip list. Everything is
 * allocated from `arena` and referred to by its offset from the start of the memtable. Nothing is
 * freed until the whole memtable is reused.
 *
 * The master raises `generation` before it reuses a memtable. A reader that is slow or stopped may
 * then see arbitrary bytes. The functions here stay within the memtable whatever they see, and the
 * caller must discard their results unless memtable_is_current is still true afterwards. */
#pragma once

#include "shm/topics/keys.h"

#include <stdatomic.h>

/* Address space. A memtable is normally written to disk after a few MiB. */
#define MEMTABLE_BYTES (256u << 20)
#define MEMTABLE_BUCKETS 65536
#define MEMTABLE_LEVELS 10

struct memtable_entry {
    /* The offset of an array of postings in the high half, and their count in the low half. A full
     * array is copied to one of twice the size. */
    _Atomic uint64_t postings;
    /* A union memtable_value. The writer alternates between two copies of the value, so a writer
     * that is stopped halfway never holds up a reader. */
    _Atomic uint64_t value;
    uint32_t next_in_bucket;
    uint32_t hash;                           /* the high half of the key's hash */
    uint32_t spare;                          /* for the writer: the other copy of the value, or 0 */
    uint16_t value_capacity, spare_capacity; /* for the writer */
    uint16_t key_length;
    uint16_t levels;
    _Atomic uint32_t next[]; /* one for each level; the key follows */
};

union memtable_value {
    uint64_t word; /* 0: VALUE_UNSET */
    struct {
        uint64_t offset : 28;
        uint64_t length : 11; /* 0: VALUE_REMOVED */
        uint64_t version : 25;
    };
};

struct memtable {
    _Atomic uint64_t generation;
    _Atomic uint32_t first[MEMTABLE_LEVELS];
    _Atomic uint32_t buckets[MEMTABLE_BUCKETS];
    /* The excess keeps a read that starts at a stale offset within the mapping. */
    _Alignas(8) char arena[MEMTABLE_BYTES];
};

/* A memtable, and the generation that the reader expects it to have. */
struct memtable_ref {
    const struct memtable *table;
    uint64_t generation;
};

static inline bool memtable_is_current(struct memtable_ref ref)
{
    atomic_thread_fence(memory_order_acquire);
    return atomic_load_explicit(&ref.table->generation, memory_order_relaxed) == ref.generation;
}

/* NULL for offset 0. */
static inline const struct memtable_entry *memtable_entry_at(const struct memtable *table,
                                                             uint32_t offset)
{
    offset &= MEMTABLE_BYTES - 8;
    return offset ? (const void *)((const char *)table + offset) : NULL;
}

static inline struct text memtable_key(const struct memtable_entry *entry)
{
    return (struct text){(const char *)&entry->next[min_u64(entry->levels, MEMTABLE_LEVELS)],
                         min_u64(entry->key_length, INDEX_KEY_MAX_BYTES)};
}

/* These return NULL if there is no such entry. */
const struct memtable_entry *memtable_find(struct memtable_ref ref, const struct index_key *key);
const struct memtable_entry *memtable_first_after(struct memtable_ref ref, struct text key);
const struct memtable_entry *memtable_next(struct memtable_ref ref,
                                           const struct memtable_entry *entry);

struct index_value {
    size_t length; /* 0: the key has no value */
    char bytes[INDEX_VALUE_MAX_BYTES];
};

static inline struct text index_value_text(const struct index_value *value)
{
    return (struct text){value->bytes, value->length};
}

enum value_state memtable_read_value(struct memtable_ref ref, const struct memtable_entry *entry,
                                     struct index_value *out);

/* Returns the entry's postings so far, in increasing order. */
const uint64_t *memtable_postings(struct memtable_ref ref, const struct memtable_entry *entry,
                                  size_t *count);
