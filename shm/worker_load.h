/* Shared memory in which each worker publishes its load: its connections, its streams, and whether
 * it is accepting. Workers read it to balance new connections and to enforce limits.streams. The
 * same memory holds the data of stream_quota_counts.h, master_heartbeat.h and operator_pass.h.
 *
 * Each worker has a slot, and writes only to its own. The master writes its heartbeat, and clears
 * the slot of a dead worker. Readers take no lock, so a total may be slightly out of date. */
#pragma once

#include "base/util/text.h"
#include "shm/master_heartbeat.h"
#include "shm/stream_quota_counts.h"

/* The most workers that can run at once, counting the old ones that upgrades have left. */
#define MAX_WORKER_SLOTS 1024

struct worker_load;

/* The master creates the memory. Returns NULL, with errno set, on failure. The descriptor is
 * close-on-exec. */
struct worker_load *worker_load_create(size_t slot_count);
int worker_load_descriptor(const struct worker_load *load);
size_t worker_load_slot_count(const struct worker_load *load);
/* A worker maps the memory. The caller still owns `fd`. */
struct worker_load *worker_load_attach(int fd, size_t slot_count, size_t own_slot);
/* After an upgrade, the new master takes over the descriptor, and makes room for its own workers
 * beside the old ones. Each old worker then maps the larger memory. All three set errno on
 * failure. */
struct worker_load *worker_load_adopt(int fd);
bool worker_load_reserve(struct worker_load *load, size_t slot_count);
bool worker_load_remap(struct worker_load *load, int fd);
void worker_load_destroy(struct worker_load *load);

/* The master clears a dead worker's slot before it starts the replacement. */
void worker_load_clear_slot(struct worker_load *load, size_t slot);

void worker_load_set_connections(struct worker_load *load, uint64_t connections);
void worker_load_add_streams(struct worker_load *load, int64_t change);
/* Records the monotonic time at which this worker was accepting connections, or 0 if it is not. */
void worker_load_set_accepting(struct worker_load *load, uint64_t now_ms);
uint64_t worker_load_total_streams(const struct worker_load *load);
/* The fewest connections held by another worker that was accepting at `since_ms` or later;
 * UINT64_MAX if there is none. */
uint64_t worker_load_least_connections(const struct worker_load *load, uint64_t since_ms);

/* The TLS ticket keys, which the master rotates. They are in this memory because it outlives an
 * upgrade. The pointer is valid until the memory is mapped again. */
struct tls_ticket_keys *worker_load_ticket_keys(const struct worker_load *load);
