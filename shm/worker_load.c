#include "shm/worker_load.h"

#include "base/util/hash_table.h"
#include "base/util/random.h"
#include "shm/region.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define COUNT_BITS 24
#define COUNT_MASK ((UINT64_C(1) << COUNT_BITS) - 1)
#define BUCKET_ENTRIES 8
#define FIRST_LEVEL_BUCKETS 512
#define LEVELS 12
#define TALLY_BUCKETS (FIRST_LEVEL_BUCKETS * ((1U << LEVELS) - 1))

/* A slot is rounded up to whole pages, for any page size that Linux uses, so that its memory can be
 * returned to the kernel. */
#define PAGE_BYTES 65536
#define WORKER_SLOT_BYTES ((sizeof(struct worker_slot) + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES)

struct worker_slot {
    _Atomic uint64_t connections;
    _Atomic uint64_t streams;
    _Atomic uint64_t accepting_ms;
    _Atomic uint64_t levels; /* how many levels of `quota_counts` are in use */
    _Atomic uint64_t tally[TALLY_BUCKETS][BUCKET_ENTRIES];
};

/* The start of the shared memory. It takes PAGE_BYTES, and the workers' slots follow it. */
struct worker_load_layout {
    _Atomic uint64_t master_ms;
    struct hash_key key;
};

struct worker_load {
    struct worker_load_layout *layout;
    size_t worker_slot_count;
    struct worker_slot *own; /* this worker's slot; NULL in the master */
    int fd;                  /* -1 in a worker */
};

static size_t layout_size(size_t worker_slots)
{
    return PAGE_BYTES + worker_slots * WORKER_SLOT_BYTES;
}

static struct worker_slot *worker_slot_at(const struct worker_load *worker_load, size_t index)
{
    return (struct worker_slot *)((char *)worker_load->layout + layout_size(index));
}

static struct worker_load *map_worker_load(int fd, size_t worker_slots)
{
    struct worker_load *worker_load = malloc(sizeof *worker_load);
    if (!worker_load)
        return NULL;
    *worker_load = (struct worker_load){region_map(fd, layout_size(worker_slots), true),
                                        worker_slots, NULL, -1};
    if (!worker_load->layout) {
        free(worker_load);
        return NULL;
    }
    return worker_load;
}

struct worker_load *worker_load_create(size_t worker_slots)
{
    int fd = region_create("sse-broker-board", layout_size(worker_slots));
    if (fd < 0)
        return NULL;
    struct worker_load *worker_load = map_worker_load(fd, worker_slots);
    if (!worker_load || !random_fill(&worker_load->layout->key, sizeof worker_load->layout->key)) {
        worker_load_destroy(worker_load);
        close(fd);
        return NULL;
    }
    worker_load->fd = fd;
    return worker_load;
}

int worker_load_descriptor(const struct worker_load *worker_load)
{
    return worker_load->fd;
}

struct worker_load *worker_load_attach(int fd, size_t worker_slots, size_t own_worker_slot)
{
    struct worker_load *worker_load = map_worker_load(fd, worker_slots);
    if (worker_load)
        worker_load->own = worker_slot_at(worker_load, own_worker_slot);
    return worker_load;
}

void worker_load_destroy(struct worker_load *worker_load)
{
    if (!worker_load)
        return;
    region_unmap(worker_load->layout, layout_size(worker_load->worker_slot_count));
    if (worker_load->fd >= 0)
        close(worker_load->fd);
    free(worker_load);
}

void master_heartbeat_post(struct worker_load *worker_load, uint64_t now_ms)
{
    worker_load->layout->master_ms = now_ms;
}

uint64_t master_heartbeat_read(const struct worker_load *worker_load)
{
    return worker_load->layout->master_ms;
}

void worker_load_clear_slot(struct worker_load *worker_load, size_t worker_slot)
{
    struct worker_slot *cleared = worker_slot_at(worker_load, worker_slot);
    if (madvise(cleared, WORKER_SLOT_BYTES, MADV_REMOVE) != 0)
        memset(cleared, 0, sizeof *cleared);
}

void worker_load_post_connections(struct worker_load *worker_load, uint64_t connections)
{
    atomic_store_explicit(&worker_load->own->connections, connections, memory_order_relaxed);
}

void worker_load_add_streams(struct worker_load *worker_load, int64_t change)
{
    worker_load->own->streams += (uint64_t)change;
}

void worker_load_post_accepting(struct worker_load *worker_load, uint64_t now_ms)
{
    atomic_store_explicit(&worker_load->own->accepting_ms, now_ms, memory_order_relaxed);
}

uint64_t worker_load_total_streams(const struct worker_load *worker_load)
{
    uint64_t total = 0;
    for (size_t i = 0; i < worker_load->worker_slot_count; i++)
        total += worker_slot_at(worker_load, i)->streams;
    return total;
}

uint64_t worker_load_least_connections(const struct worker_load *worker_load, uint64_t since_ms)
{
    uint64_t least = UINT64_MAX;
    for (size_t i = 0; i < worker_load->worker_slot_count; i++) {
        const struct worker_slot *worker_slot = worker_slot_at(worker_load, i);
        if (worker_slot != worker_load->own && worker_slot->accepting_ms >= max_u64(since_ms, 1))
            least = min_u64(least, worker_slot->connections);
    }
    return least;
}

uint64_t stream_quota_key(const struct worker_load *worker_load, enum stream_quota_kind kind,
                          struct text value)
{
    struct hash_key key = worker_load->layout->key;
    key.words[0] += kind;
    return max_u64(hash_text(&key, value) >> COUNT_BITS, 1);
}

static _Atomic uint64_t *bucket_of(struct worker_slot *worker_slot, size_t level, uint64_t key)
{
    size_t buckets = (size_t)FIRST_LEVEL_BUCKETS << level;
    return worker_slot->tally[buckets - FIRST_LEVEL_BUCKETS + (key & (buckets - 1))];
}

/* Searches the buckets of `key`, one in each level, for an entry whose key is `wanted`. Pass 0 as
 * `wanted` to find an empty entry. */
static _Atomic uint64_t *find(struct worker_slot *worker_slot, uint64_t key, uint64_t wanted)
{
    for (size_t level = 0; level < min_u64(worker_slot->levels, LEVELS); level++) {
        _Atomic uint64_t *bucket = bucket_of(worker_slot, level, key);
        for (size_t i = 0; i < BUCKET_ENTRIES; i++)
            if (bucket[i] >> COUNT_BITS == wanted)
                return &bucket[i];
    }
    return NULL;
}

void stream_quota_add(struct worker_load *worker_load, uint64_t key)
{
    _Atomic uint64_t *entry = find(worker_load->own, key, key);
    if (!entry)
        entry = find(worker_load->own, key, 0);
    if (!entry && worker_load->own->levels < LEVELS)
        entry = bucket_of(worker_load->own, worker_load->own->levels++, key);
    if (entry)
        *entry = key << COUNT_BITS | ((*entry & COUNT_MASK) + 1);
}

void stream_quota_remove(struct worker_load *worker_load, uint64_t key)
{
    _Atomic uint64_t *entry = find(worker_load->own, key, key);
    if (entry)
        *entry = (*entry & COUNT_MASK) > 1 ? *entry - 1 : 0;
}

uint64_t stream_quota_total(const struct worker_load *worker_load, uint64_t key)
{
    uint64_t total = 0;
    for (size_t i = 0; i < worker_load->worker_slot_count; i++) {
        const _Atomic uint64_t *entry = find(worker_slot_at(worker_load, i), key, key);
        total += entry ? *entry & COUNT_MASK : 0;
    }
    return total;
}
