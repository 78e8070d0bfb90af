/* The layout of the shared memory behind worker_load.c, stream_quota_counts.c,
 * master_heartbeat.c and operator_pass.c. Only those files include it.
 *
 *   | header: master's heartbeat, keys | slot of worker 0 | slot of worker 1 | ... | */
#pragma once

#include "base/crypto/tls_tickets.h"
#include "base/util/hash_table.h"

#include <stdatomic.h>

/* The size of a worker's table of quota counts. stream_quota_counts.c describes the table. */
#define QUOTA_BUCKET_ENTRIES 8
#define QUOTA_FIRST_LEVEL_BUCKETS 512
#define QUOTA_LEVELS 12
#define QUOTA_BUCKETS (QUOTA_FIRST_LEVEL_BUCKETS * ((1U << QUOTA_LEVELS) - 1))

/* A slot is rounded up to whole pages, for any page size that Linux uses, so that its memory can be
 * returned to the kernel. */
#define PAGE_BYTES 65536
#define WORKER_SLOT_BYTES ((sizeof(struct worker_slot) + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES)

struct worker_slot {
    _Atomic uint64_t connections;
    _Atomic uint64_t streams;
    _Atomic uint64_t accepting_ms;
    _Atomic uint64_t levels; /* how many levels of `quota_counts` are in use */
    _Atomic uint64_t quota_counts[QUOTA_BUCKETS][QUOTA_BUCKET_ENTRIES];
};

/* The start of the shared memory. It takes PAGE_BYTES, and the workers' slots follow it. */
struct worker_load_layout {
    _Atomic uint64_t master_heartbeat_ms;
    _Atomic uint32_t readiness;
    _Atomic uint64_t pass[2], pass_expires_ms; /* see operator_pass.h; the time is monotonic */
    struct hash_key key;
    struct tls_ticket_keys ticket_keys;
};

/* One process's private handle on the shared memory. */
struct worker_load {
    struct worker_load_layout *layout;
    size_t slot_count;
    struct worker_slot *own; /* this worker's slot; NULL in the master */
    int fd;                  /* -1 in a worker */
};

static inline size_t worker_load_size(size_t slot_count)
{
    return PAGE_BYTES + slot_count * WORKER_SLOT_BYTES;
}

static inline struct worker_slot *worker_slot_at(const struct worker_load *load, size_t index)
{
    return (struct worker_slot *)((char *)load->layout + worker_load_size(index));
}
