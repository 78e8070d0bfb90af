/* A node of a cluster. Publications go to Redis, which orders them; the node's log is a replica of
 * the Redis stream, in which whatever it could not get is a hole. */
#pragma once

#include "base/model/revocations.h"
#include "base/model/status.h"
#include "base/model/stream_filter.h"
#include "broker/publish/normalize.h"

struct cluster;

struct cluster_hooks {
    void *context;
    /* From any node, perhaps more than once. `completion.done` is NULL unless it is this node's. */
    void (*revoked)(void *context, const struct revocation *revocation,
                    struct completion completion);
    void (*close)(void *context, const struct stream_filter *filter); /* from another node */
    void (*settled)(void *context); /* it may be congested no longer */
};

/* Keeps nothing of the config. It is the store's only appender. */
struct cluster *cluster_new(struct event_base *base, const struct config *config,
                            struct log_writer *writer, struct store *store,
                            const struct cluster_hooks *hooks, struct error *error);
/* Calls every completion that is owed, and drains the store. */
void cluster_free(struct cluster *cluster);

/* Each completes once Redis has it, or fails with unavailable or outcome_unknown. */
void cluster_publish(struct cluster *cluster, const struct draft *draft,
                     struct completion completion);
void cluster_revoke(struct cluster *cluster, const struct revocation *revocation,
                    struct completion completion);
void cluster_close_streams(struct cluster *cluster, const struct stream_filter *filter,
                           struct completion completion);
/* Redis ends waits by itself. This is for one that is overdue, in case Redis has lost it. */
void cluster_abandon(struct cluster *cluster, struct text topic);

bool cluster_is_congested(const struct cluster *cluster);
bool cluster_is_idle(const struct cluster *cluster);
/* Fills in `redis`, and `problem` if that is NULL. */
void cluster_status(const struct cluster *cluster, struct history_status *out);
