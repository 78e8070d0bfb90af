/* Makes this broker a node of a cluster. The node decides what an operation becomes, and Redis puts
 * the results in order in a Redis stream. The node's log is a copy of that Redis stream. Entries
 * that the node could not get become lost ranges in its log. */
#pragma once

#include "base/model/status.h"
#include "broker/cluster/close_request.h"
#include "broker/log/group_commit.h"
#include "broker/rules/operation.h"
#include "broker/rules/pending_state.h"

struct cluster;

/* Copies what it needs from the config. From now on, nothing else may append to the log, or
 * change `pending`.
 *
 * `close_streams` gets the closes of other nodes, and the revocations of all nodes. A revocation
 * may come more than once, and has a completion only if it started on this node. `batch_done` is
 * activated whenever cluster_is_congested may have become false. */
struct cluster *cluster_new(struct event_base *base, const struct config *config,
                            struct log_writer *writer, struct group_commit *group_commit,
                            struct pending_state *pending, struct close_handler close_streams,
                            struct event *batch_done, struct error *error);
/* Takes the `history` settings of a reloaded config. */
void cluster_configure(struct cluster *cluster, const struct config *config);
/* Call this after an upgrade, so that closes which were sent during it reach the old workers. */
void cluster_note_upgrade(struct cluster *cluster);
/* Calls every pending completion, and commits what was appended to the log. */
void cluster_free(struct cluster *cluster);

/* The next three calls complete once Redis has the operation. If Redis cannot be reached, they fail
 * with unavailable or outcome_unknown. */

/* Applies the publish rules to the operation, which is copied. An operation that redis.format does
 * not allow fails with bad_request. */
void cluster_submit(struct cluster *cluster, const struct operation *operation,
                    struct completion completion);
void cluster_revoke(struct cluster *cluster, const struct revocation *revocation,
                    struct completion completion);
void cluster_close_streams(struct cluster *cluster, const struct stream_filter *filter,
                           struct completion completion);

/* A timer has run out by this node's own log. Redis tells the nodes when timers are due, so this is
 * only a fallback, for a timer that Redis has lost. */
void cluster_expire(struct cluster *cluster, struct text topic, enum topic_timer timer);

/* True while so many operations are pending that callers should stop taking new publishes. */
bool cluster_is_congested(const struct cluster *cluster);
/* True if no operation is pending. */
bool cluster_is_idle(const struct cluster *cluster);
/* Fills in out->redis, and out->error if that is still NULL. */
void cluster_status(const struct cluster *cluster, struct history_status *out);
