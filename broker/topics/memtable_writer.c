/* Allocates a memtable's entries, values and arrays of postings from its arena. */
#include "broker/topics/memtable_writer.h"

#include <stddef.h>

void memtable_start(struct memtable_writer *writer, struct memtable *table, uint64_t generation)
{
    bool is_unused = table->generation == 0;
    table->generation = generation;
    atomic_thread_fence(memory_order_seq_cst);
    if (!is_unused) {
        memset((void *)table->first, 0, sizeof table->first);
        memset((void *)table->buckets, 0, sizeof table->buckets);
    }
    *writer = (struct memtable_writer){.table = table, .used = offsetof(struct memtable, arena)};
}

static size_t aligned(size_t bytes)
{
    return (bytes + 7) & ~(size_t)7;
}

/* Returns an offset, or 0. */
static uint32_t allocate(struct memtable_writer *writer, size_t bytes)
{
    if (aligned(bytes) > MEMTABLE_BYTES - writer->used)
        return 0;
    uint32_t offset = (uint32_t)writer->used;
    writer->used += aligned(bytes);
    return offset;
}

static void *at(const struct memtable_writer *writer, uint32_t offset)
{
    return (char *)writer->table + offset;
}

/* Each level has a quarter of the entries of the level below. The hash is keyed, so a publisher
 * cannot choose topics that unbalance the list. */
static uint16_t levels_for(uint64_t hash)
{
    uint16_t levels = 1;
    for (hash /= MEMTABLE_BUCKETS; levels < MEMTABLE_LEVELS && hash % 4 == 0; hash /= 4)
        levels++;
    return levels;
}

static void link_in_order(struct memtable_writer *writer, uint32_t offset, struct text key)
{
    struct memtable_entry *entry = at(writer, offset);
    _Atomic uint32_t *before[MEMTABLE_LEVELS];
    _Atomic uint32_t *links = writer->table->first;
    for (int level = MEMTABLE_LEVELS - 1; level >= 0; level--) {
        uint32_t next;
        while ((next = links[level]) && text_compare(memtable_key(at(writer, next)), key) < 0)
            links = ((struct memtable_entry *)at(writer, next))->next;
        before[level] = &links[level];
    }
    /* From the bottom up, so that a reader that reaches the entry can always descend from it. */
    for (int level = 0; level < entry->levels; level++) {
        atomic_store_explicit(&entry->next[level], *before[level], memory_order_relaxed);
        atomic_store_explicit(before[level], offset, memory_order_release);
    }
}

static struct memtable_entry *find_or_add(struct memtable_writer *writer,
                                          const struct index_key *key)
{
    struct memtable_ref ref = {writer->table, writer->table->generation};
    struct memtable_entry *entry = (struct memtable_entry *)memtable_find(ref, key);
    if (entry)
        return entry;
    uint16_t levels = levels_for(key->hash);
    uint32_t offset = allocate(writer, offsetof(struct memtable_entry, next) +
                                           levels * sizeof entry->next[0] + key->text.length);
    if (!offset)
        return NULL;
    _Atomic uint32_t *bucket = &writer->table->buckets[key->hash % MEMTABLE_BUCKETS];
    entry = at(writer, offset);
    memset(entry, 0, offsetof(struct memtable_entry, next));
    entry->next_in_bucket = *bucket;
    entry->hash = (uint32_t)(key->hash >> 32);
    entry->key_length = (uint16_t)key->text.length;
    entry->levels = levels;
    text_copy((char *)&entry->next[levels], key->text);
    link_in_order(writer, offset, key->text);
    atomic_store_explicit(bucket, offset, memory_order_release);
    writer->keys++;
    return entry;
}

bool memtable_set(struct memtable_writer *writer, const struct index_key *key, struct text value)
{
    struct memtable_entry *entry = find_or_add(writer, key);
    if (!entry)
        return false;
    if (!entry->spare || entry->spare_capacity < value.length) {
        /* A value that has changed once will probably grow a little. */
        size_t capacity = aligned(value.length + (entry->value ? 8 : 0));
        entry->spare = allocate(writer, capacity);
        entry->spare_capacity = (uint16_t)capacity;
        if (!entry->spare)
            return false;
    }
    union memtable_value old = {.word = entry->value};
    union memtable_value new = {
        .offset = entry->spare, .length = value.length, .version = old.version + 1U};
    /* A reader that sees any byte of this copy must also see that the copy was retired. */
    atomic_thread_fence(memory_order_release);
    text_copy(at(writer, entry->spare), value);
    atomic_store_explicit(&entry->value, new.word, memory_order_release);

    uint16_t capacity = entry->spare_capacity;
    entry->spare = old.offset;
    entry->spare_capacity = entry->value_capacity;
    entry->value_capacity = capacity;
    return true;
}

bool memtable_add_posting(struct memtable_writer *writer, const struct index_key *key,
                          uint64_t posting)
{
    struct memtable_entry *entry = find_or_add(writer, key);
    if (!entry)
        return false;
    uint64_t word = entry->postings;
    uint32_t offset = (uint32_t)(word >> 32), count = (uint32_t)word;
    uint64_t *postings = at(writer, offset);
    if (count > 0 && postings[count - 1] >= posting)
        return true;
    /* An array's capacity is the lowest power of two that holds its count. */
    if ((count & (count - 1)) == 0) {
        offset = allocate(writer, max_u64(1, 2 * (size_t)count) * sizeof posting);
        if (!offset)
            return false;
        postings = memcpy(at(writer, offset), postings, count * sizeof posting);
    }
    postings[count] = posting;
    atomic_store_explicit(&entry->postings, (uint64_t)offset << 32 | (count + 1),
                          memory_order_release);
    return true;
}
