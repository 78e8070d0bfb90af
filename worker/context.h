/* What the parts of a worker share. Each part keeps its own state behind one member. */
#pragma once

#include "base/config/config.h"
#include "base/crypto/tls_server.h"
#include "shm/ipc/channel.h"
#include "shm/streams/table_writer.h"
#include "shm/worker_load.h"

struct worker {
    struct event_base *base;
    struct config *config;   /* replaced by a reload: keep no pointer into it */
    struct channel *channel; /* NULL once the master has gone */
    struct board *board;
    uint64_t serial;
    bool draining;

    struct slab_writer *slab;
    struct slab_counters *counters;
    struct feed *feed;
    struct router *router;
    struct tls_contexts tls;

    struct acceptor *acceptor;
    struct conns *conns;
    struct streams *streams;
    struct forwards *forwards;
    struct witness *witness;
    struct http2_shared *http2;
};

/* How often the worker looks at whatever may be stuck: several times within the shortest limit. */
static inline uint64_t worker_glance_ms(const struct worker *worker)
{
    const struct config *config = worker->config;
    uint64_t shortest =
        min_u64(min_u64(config->liveness.stuck_after_ms, config->liveness.peer_timeout_ms),
                config->liveness.stall_timeout_ms);
    return max_u64(min_u64(shortest / 4, 1000), 2);
}
