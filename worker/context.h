/* The state that a worker's modules share. Each module keeps its own state behind one member. */
#pragma once

#include "base/config/config.h"
#include "base/crypto/tls_server.h"
#include "base/util/clock.h"
#include "shm/ipc/channel.h"
#include "shm/streams/table_writer.h"
#include "shm/worker_load.h"

/* For report/access_log.c: the lines of one kind in the current second, written or not. */
struct access_budget {
    uint64_t since_ms, lines;
};

/* For exchange_client_address: the last address that it formatted. */
struct formatted_address {
    struct ip ip;
    char text[IP_TEXT_BYTES]; /* empty at first */
};

struct worker {
    struct event_base *base;
    struct config *config;   /* a reload replaces it, so keep no pointer into it */
    struct channel *channel; /* NULL once the master has gone */
    struct worker_load *worker_load;
    uint64_t serial;            /* the first part of this worker's stream ids */
    uint64_t network_namespace; /* the cookie of the broker's; 0 if the kernel does not say */
    bool draining;
    uint64_t retiring_since_ms; /* monotonic; 0 unless an upgrade has replaced this worker */

    struct stream_table_writer *stream_table;
    struct stream_counters *counters;
    struct log_tail *log_tail;
    const struct routes *routes;
    struct route_state *route_state; /* see api/router.h */
    struct auth *auth;
    struct auth_waits *auth_waits;
    struct exchange_waits *exchange_waits;
    struct tls_server_contexts tls;

    struct acceptor *acceptor;
    struct connections *connections;
    struct streams *streams;
    struct stream_presence *presence;
    struct master_publishes *master_publishes;
    struct transport_check *transport_check;
    struct h2_shared *h2;
    struct access_budget refusal_lines, stream_lines;
    struct formatted_address last_client;
};

/* How often the worker checks on anything that may be stuck. That is several times within the
 * shortest of the liveness limits. */
static inline uint64_t worker_check_interval_ms(const struct worker *worker)
{
    const struct config *config = worker->config;
    uint64_t shortest =
        min_u64(min_u64(config->liveness.stuck_after_ms, config->liveness.peer_timeout_ms),
                config->liveness.stall_timeout_ms);
    return max_u64(min_u64(shortest / 4, 1000), 2);
}

/* When a retiring worker ends whatever it still has. */
static inline uint64_t worker_retired_by_ms(const struct worker *worker)
{
    return worker->retiring_since_ms + worker->config->liveness.retire_timeout_ms;
}

/* A retiring worker moves its clients to the new workers during this much of its last time. */
static inline uint64_t worker_moving_ms(const struct worker *worker)
{
    return worker->config->liveness.retire_timeout_ms / 10;
}

/* True if connections should close as soon as they have no request. */
static inline bool worker_is_closing_connections(const struct worker *worker)
{
    return worker->draining ||
           (worker->retiring_since_ms > 0 &&
            clock_monotonic_ms() + worker_moving_ms(worker) >= worker_retired_by_ms(worker));
}
