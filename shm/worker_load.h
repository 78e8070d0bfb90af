/* What workers need to know of each other and of the master, in one memfd: the master's pulse, and
 * a section for each worker with its load and its streams by subject and by address.
 *
 * A worker writes its own section alone. Readers never wait, so totals are a moment old. */
#pragma once

#include "base/util/text.h"

struct worker_load;

/* NULL, with errno set, on failure. The descriptor is close-on-exec. */
struct worker_load *worker_load_create(size_t worker_slots);
int worker_load_descriptor(const struct worker_load *worker_load);
/* A worker's side. It does not keep the descriptor. */
struct worker_load *worker_load_attach(int fd, size_t worker_slots, size_t own_worker_slot);
void worker_load_destroy(struct worker_load *worker_load);

/* The master stamps this several times within each `stuck_after`. Times are monotonic. */
void master_heartbeat_post(struct worker_load *worker_load, uint64_t now_ms);
uint64_t master_heartbeat_read(const struct worker_load *worker_load);

/* The master wipes a dead worker's section before the seat is taken again. */
void worker_load_clear_slot(struct worker_load *worker_load, size_t worker_slot);

void worker_load_post_connections(struct worker_load *worker_load, uint64_t connections);
void worker_load_add_streams(struct worker_load *worker_load, int64_t change);
/* 0 says that this worker takes no connections. */
void worker_load_post_accepting(struct worker_load *worker_load, uint64_t now_ms);
uint64_t worker_load_total_streams(const struct worker_load *worker_load);
/* The fewest connections held by another worker that was accepting at `since_ms` or later;
 * UINT64_MAX if there is none. */
uint64_t worker_load_least_connections(const struct worker_load *worker_load, uint64_t since_ms);

enum stream_quota_kind {
    STREAM_QUOTA_SUBJECT,
    STREAM_QUOTA_ADDRESS,
};

/* Streams by subject or by address. A key is never 0. */
uint64_t stream_quota_key(const struct worker_load *worker_load, enum stream_quota_kind kind,
                          struct text value);
void stream_quota_add(struct worker_load *worker_load, uint64_t key);
void stream_quota_remove(struct worker_load *worker_load, uint64_t key);
/* Over all workers. */
uint64_t stream_quota_total(const struct worker_load *worker_load, uint64_t key);
