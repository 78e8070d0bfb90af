/* Shared memory in which each worker publishes its load: its connections, its streams, and whether
 * it is accepting. Workers read it to balance new connections and to enforce limits.streams. The
 * same memory holds the data of stream_quota_counts.h and master_heartbeat.h.
 *
 * Each worker has a slot, and writes only to its own. The master writes its heartbeat, and clears
 * the slot of a dead worker. Readers take no lock, so a total may be slightly out of date. */
#pragma once

#include "base/util/text.h"

struct worker_load;

/* The master creates the memory. Returns NULL, with errno set, on failure. The descriptor is
 * close-on-exec. */
struct worker_load *worker_load_create(size_t worker_slots);
int worker_load_descriptor(const struct worker_load *worker_load);
/* A worker maps the memory. The caller still owns `fd`. */
struct worker_load *worker_load_attach(int fd, size_t worker_slots, size_t own_worker_slot);
void worker_load_destroy(struct worker_load *worker_load);

void master_heartbeat_post(struct worker_load *worker_load, uint64_t now_ms);
uint64_t master_heartbeat_read(const struct worker_load *worker_load);

/* The master clears a dead worker's slot before it starts the replacement. */
void worker_load_clear_slot(struct worker_load *worker_load, size_t worker_slot);

void worker_load_post_connections(struct worker_load *worker_load, uint64_t connections);
void worker_load_add_streams(struct worker_load *worker_load, int64_t change);
/* Records the monotonic time at which this worker was accepting connections, or 0 if it is not. */
void worker_load_post_accepting(struct worker_load *worker_load, uint64_t now_ms);
uint64_t worker_load_total_streams(const struct worker_load *worker_load);
/* The fewest connections held by another worker that was accepting at `since_ms` or later;
 * UINT64_MAX if there is none. */
uint64_t worker_load_least_connections(const struct worker_load *worker_load, uint64_t since_ms);

enum stream_quota_kind {
    STREAM_QUOTA_SUBJECT,
    STREAM_QUOTA_ADDRESS,
};

/* Hashes a subject or an address to the key under which its streams are counted. It is never 0. */
uint64_t stream_quota_key(const struct worker_load *worker_load, enum stream_quota_kind kind,
                          struct text value);
void stream_quota_add(struct worker_load *worker_load, uint64_t key);
void stream_quota_remove(struct worker_load *worker_load, uint64_t key);
/* Returns the number of streams with this key, summed over all workers. */
uint64_t stream_quota_total(const struct worker_load *worker_load, uint64_t key);
