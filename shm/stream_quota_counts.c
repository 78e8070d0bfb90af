/* Each worker counts its streams in a hash table in its own slot of the shared memory.
 *
 * An entry is one 64-bit word: a 40-bit key above a 24-bit count. The table has levels, each twice
 * the size of the one before. A key goes into the first level in which its bucket has room, and
 * never moves. Readers therefore need no lock, and a worker with few streams touches few pages.
 * There is room for four times as many keys as a full stream table can have. */
#include "shm/stream_quota_counts.h"

#include "shm/worker_load_layout.h"

#define COUNT_BITS 24
#define COUNT_MASK ((UINT64_C(1) << COUNT_BITS) - 1)

uint64_t stream_quota_key(const struct worker_load *load, enum stream_quota_kind kind,
                          struct text value)
{
    struct hash_key key = load->layout->key;
    key.words[0] += kind;
    return max_u64(hash_text(&key, value) >> COUNT_BITS, 1);
}

static _Atomic uint64_t *bucket_of(struct worker_slot *slot, size_t level, uint64_t key)
{
    size_t buckets = (size_t)QUOTA_FIRST_LEVEL_BUCKETS << level;
    return slot->quota_counts[buckets - QUOTA_FIRST_LEVEL_BUCKETS + (key & (buckets - 1))];
}

/* Searches the buckets of `key`, one in each level, for an entry whose key is `wanted`. Pass 0 as
 * `wanted` to find an empty entry. */
static _Atomic uint64_t *find(struct worker_slot *slot, uint64_t key, uint64_t wanted)
{
    for (size_t level = 0; level < min_u64(slot->levels, QUOTA_LEVELS); level++) {
        _Atomic uint64_t *bucket = bucket_of(slot, level, key);
        for (size_t i = 0; i < QUOTA_BUCKET_ENTRIES; i++)
            if (bucket[i] >> COUNT_BITS == wanted)
                return &bucket[i];
    }
    return NULL;
}

void stream_quota_add(struct worker_load *load, uint64_t key)
{
    _Atomic uint64_t *entry = find(load->own, key, key);
    if (!entry)
        entry = find(load->own, key, 0);
    if (!entry && load->own->levels < QUOTA_LEVELS)
        entry = bucket_of(load->own, load->own->levels++, key);
    if (entry)
        *entry = key << COUNT_BITS | ((*entry & COUNT_MASK) + 1);
}

void stream_quota_remove(struct worker_load *load, uint64_t key)
{
    _Atomic uint64_t *entry = find(load->own, key, key);
    if (entry)
        *entry = (*entry & COUNT_MASK) > 1 ? *entry - 1 : 0;
}

uint64_t stream_quota_total(const struct worker_load *load, uint64_t key)
{
    uint64_t total = 0;
    for (size_t i = 0; i < load->slot_count; i++) {
        const _Atomic uint64_t *entry = find(worker_slot_at(load, i), key, key);
        total += entry ? *entry & COUNT_MASK : 0;
    }
    return total;
}
