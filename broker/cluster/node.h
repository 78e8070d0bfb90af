/* Makes this broker a node of a cluster. Publications go to Redis, which puts them in order in a
 * Redis stream. The node's log is a copy of that Redis stream. Entries that the node could not get
 * become lost ranges in its log. */
#pragma once

#include "base/model/publication.h"
#include "base/model/status.h"
#include "broker/cluster/close_request.h"
#include "broker/log/group_commit.h"

struct cluster;

/* Copies what it needs from the config. From now on, nothing else may append to the log.
 *
 * `close_streams` gets the closes of other nodes, and the revocations of all nodes. A revocation
 * may come more than once, and has a completion only if it started on this node. `batch_done` is
 * activated whenever cluster_is_congested may have become false. */
struct cluster *cluster_new(struct event_base *base, const struct config *config,
                            struct log_writer *writer, struct group_commit *group_commit,
                            struct close_handler close_streams, struct event *batch_done,
                            struct error *error);
/* Calls every pending completion, and commits what was appended to the log. */
void cluster_free(struct cluster *cluster);

/* The next three calls complete once Redis has the operation. If Redis cannot be reached, they fail
 * with unavailable or outcome_unknown. */

/* `event` holds the publication's joined topics and its options. Redis remembers an idempotency key
 * for `key_window_ms`, or for as long as the event is kept if that is shorter. */
void cluster_publish(struct cluster *cluster, const struct publication *publication,
                     const struct record *event, uint64_t key_window_ms,
                     struct completion completion);
void cluster_revoke(struct cluster *cluster, const struct revocation *revocation,
                    struct completion completion);
void cluster_close_streams(struct cluster *cluster, const struct stream_filter *filter,
                           struct completion completion);

/* Asks Redis to finish a topic as abandoned. Redis runs the finish timers itself, so this is only
 * for a timer that is overdue, in case Redis has lost it. */
void cluster_abandon(struct cluster *cluster, struct text topic);

/* True while so many operations are pending that callers should stop taking new publishes. */
bool cluster_is_congested(const struct cluster *cluster);
/* True if no operation is pending. */
bool cluster_is_idle(const struct cluster *cluster);
/* Fills in out->redis, and out->error if that is still NULL. */
void cluster_status(const struct cluster *cluster, struct history_status *out);
