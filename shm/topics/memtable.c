/* Reads a memtable. Each loop checks the generation, because the links of a memtable that is being
 * reused may form a cycle. */
#include "shm/topics/memtable.h"

static const struct memtable_entry *follow(struct memtable_ref ref, const _Atomic uint32_t *link)
{
    uint32_t offset = atomic_load_explicit(link, memory_order_acquire);
    return memtable_is_current(ref) ? memtable_entry_at(ref.table, offset) : NULL;
}

const struct memtable_entry *memtable_find(struct memtable_ref ref, const struct index_key *key)
{
    const struct memtable_entry *entry =
        follow(ref, &ref.table->buckets[key->hash % MEMTABLE_BUCKETS]);
    while (entry && memtable_is_current(ref)) {
        if (entry->hash == key->hash >> 32 && text_equals(memtable_key(entry), key->text))
            return entry;
        entry = memtable_entry_at(ref.table, entry->next_in_bucket);
    }
    return NULL;
}

const struct memtable_entry *memtable_first_after(struct memtable_ref ref, struct text key)
{
    const _Atomic uint32_t *links = ref.table->first;
    const struct memtable_entry *next = NULL;
    for (int level = MEMTABLE_LEVELS - 1; level >= 0; level--)
        while ((next = follow(ref, &links[level])) && text_compare(memtable_key(next), key) <= 0)
            links = next->next;
    return next;
}

const struct memtable_entry *memtable_next(struct memtable_ref ref,
                                           const struct memtable_entry *entry)
{
    return follow(ref, &entry->next[0]);
}

enum value_state memtable_read_value(struct memtable_ref ref, const struct memtable_entry *entry,
                                     struct index_value *out)
{
    /* This repeats only if the master changed this very value during the copy. */
    union memtable_value value;
    do {
        value.word = atomic_load_explicit(&entry->value, memory_order_acquire);
        out->length = min_u64(value.length, sizeof out->bytes);
        memmove(out->bytes, (const char *)ref.table + value.offset, out->length);
    } while (memtable_is_current(ref) &&
             atomic_load_explicit(&entry->value, memory_order_relaxed) != value.word);
    if (value.word == 0)
        return VALUE_UNSET;
    return out->length > 0 ? VALUE_PRESENT : VALUE_REMOVED;
}

const uint64_t *memtable_postings(struct memtable_ref ref, const struct memtable_entry *entry,
                                  size_t *count)
{
    uint64_t word = atomic_load_explicit(&entry->postings, memory_order_acquire);
    *count = memtable_is_current(ref) ? (uint32_t)word : 0;
    return (const uint64_t *)memtable_entry_at(ref.table, (uint32_t)(word >> 32));
}
