/* Creates and maps the workers' shared load figures, and updates and sums them. */
#include "shm/worker_load.h"

#include "base/util/random.h"
#include "shm/region.h"
#include "shm/worker_load_layout.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static struct worker_load *map_worker_load(int fd, size_t slot_count)
{
    struct worker_load *load = malloc(sizeof *load);
    if (!load)
        return NULL;
    *load = (struct worker_load){region_map(fd, worker_load_size(slot_count), true), slot_count,
                                 NULL, -1};
    if (!load->layout) {
        free(load);
        return NULL;
    }
    return load;
}

struct worker_load *worker_load_create(size_t slot_count)
{
    int fd = region_create_growable("sse-broker-board", worker_load_size(slot_count));
    if (fd < 0)
        return NULL;
    struct worker_load *load = map_worker_load(fd, slot_count);
    if (!load || !random_fill(&load->layout->key, sizeof load->layout->key)) {
        worker_load_destroy(load);
        close(fd);
        return NULL;
    }
    load->fd = fd;
    return load;
}

int worker_load_descriptor(const struct worker_load *load)
{
    return load->fd;
}

size_t worker_load_slot_count(const struct worker_load *load)
{
    return load->slot_count;
}

struct worker_load *worker_load_attach(int fd, size_t slot_count, size_t own_slot)
{
    struct worker_load *load = map_worker_load(fd, slot_count);
    if (load)
        load->own = worker_slot_at(load, own_slot);
    return load;
}

static size_t slots_in(int fd)
{
    return (max_u64(region_size(fd), PAGE_BYTES) - PAGE_BYTES) / WORKER_SLOT_BYTES;
}

struct worker_load *worker_load_adopt(int fd)
{
    struct worker_load *load = fd < 0 ? NULL : map_worker_load(fd, slots_in(fd));
    if (load)
        load->fd = fd;
    return load;
}

bool worker_load_reserve(struct worker_load *load, size_t slot_count)
{
    return slot_count <= load->slot_count ||
           (ftruncate(load->fd, (off_t)worker_load_size(slot_count)) == 0 &&
            worker_load_remap(load, load->fd));
}

bool worker_load_remap(struct worker_load *load, int fd)
{
    size_t slot_count = slots_in(fd);
    char *memory = region_map(fd, worker_load_size(slot_count), true);
    if (!memory)
        return false;
    if (load->own)
        load->own = (struct worker_slot *)(memory + ((char *)load->own - (char *)load->layout));
    region_unmap(load->layout, worker_load_size(load->slot_count));
    load->layout = (struct worker_load_layout *)memory;
    load->slot_count = slot_count;
    return true;
}

void worker_load_destroy(struct worker_load *load)
{
    if (!load)
        return;
    region_unmap(load->layout, worker_load_size(load->slot_count));
    if (load->fd >= 0)
        close(load->fd);
    free(load);
}

void worker_load_clear_slot(struct worker_load *load, size_t slot)
{
    struct worker_slot *cleared = worker_slot_at(load, slot);
    if (madvise(cleared, WORKER_SLOT_BYTES, MADV_REMOVE) != 0)
        memset(cleared, 0, sizeof *cleared);
}

void worker_load_set_connections(struct worker_load *load, uint64_t connections)
{
    atomic_store_explicit(&load->own->connections, connections, memory_order_relaxed);
}

void worker_load_add_streams(struct worker_load *load, int64_t change)
{
    load->own->streams += (uint64_t)change;
}

void worker_load_set_accepting(struct worker_load *load, uint64_t now_ms)
{
    atomic_store_explicit(&load->own->accepting_ms, now_ms, memory_order_relaxed);
}

uint64_t worker_load_total_streams(const struct worker_load *load)
{
    uint64_t total = 0;
    for (size_t i = 0; i < load->slot_count; i++)
        total += worker_slot_at(load, i)->streams;
    return total;
}

uint64_t worker_load_least_connections(const struct worker_load *load, uint64_t since_ms)
{
    uint64_t least = UINT64_MAX;
    for (size_t i = 0; i < load->slot_count; i++) {
        const struct worker_slot *slot = worker_slot_at(load, i);
        if (slot != load->own && slot->accepting_ms >= max_u64(since_ms, 1))
            least = min_u64(least, slot->connections);
    }
    return least;
}

struct tls_ticket_keys *worker_load_ticket_keys(const struct worker_load *load)
{
    return &load->layout->ticket_keys;
}
