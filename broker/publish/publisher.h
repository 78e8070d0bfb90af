/* The master's entry point for publishing, finishing and revoking. The publisher owns the event log
 * and the tables of topics, idempotency keys, finish timers and revocations. It puts publications
 * in order, by itself on a single node or through Redis in a cluster. */
#pragma once

#include "base/config/config.h"
#include "base/model/event_id.h"
#include "base/model/publication.h"
#include "base/model/status.h"
#include "base/os/callback.h"
#include "broker/cluster/close_request.h"

struct event_base;
struct publisher;
struct record;

/* Creates, locks and recovers the history folder, and blocks while it does. Fails without changing
 * anything if another broker holds the folder or its format is unknown. It starts threads, so block
 * signals and drop privileges first. Borrows the config until the next publisher_configure.
 *
 * `log_changed` is called when records have been committed or evicted, before any publish is
 * acknowledged. `congestion_over` is called when publisher_is_congested becomes false again.
 * `close_streams` gets each revocation, and each close from another node. */
struct publisher *publisher_open(struct event_base *base, const struct config *config,
                                 struct callback log_changed, struct callback congestion_over,
                                 struct close_handler close_streams, struct error *error);
void publisher_configure(struct publisher *publisher, const struct config *config);
/* Call this before the loop runs if an upgrade has kept streams from before publisher_open.
 * `was_left_open` is what the previous master's publisher_hand_over returned. */
void publisher_note_upgrade(struct publisher *publisher, bool was_left_open);
/* Commits and syncs the log, calls every pending completion, and frees the publisher. */
void publisher_close(struct publisher *publisher);
/* Like publisher_close, but if possible leaves the syncing to the next master. Returns true if
 * it has done so. */
bool publisher_hand_over(struct publisher *publisher);

/* The close-on-exec descriptors that a worker passes to log_reader_open. Neither lets a worker
 * write, and neither holds the folder's lock. */
int publisher_log_descriptor(const struct publisher *publisher);
int publisher_history_descriptor(const struct publisher *publisher);
/* Has the log checked, and repaired if need be, where a worker could not read it. */
void publisher_check_for_damage(struct publisher *publisher, uint64_t position);

/* Checks and copies the publication. Publications that are submitted during one turn of the loop
 * are written together, in order. The outcome has the id of the event or the end, or for a delete
 * the number of topics that were deleted. */
void publisher_submit(struct publisher *publisher, const struct publication *publication,
                      struct completion completion);
/* While this is true, callers should stop reading new publishes. They may still submit the ones
 * that they have already read. */
bool publisher_is_congested(const struct publisher *publisher);
/* True if no completion is pending. */
bool publisher_is_idle(const struct publisher *publisher);

/* Passes a revocation to `close_streams`, and stores it. See revoke_apply. */
void publisher_revoke(struct publisher *publisher, struct text subject, uint64_t for_ms,
                      struct completion completion);
struct revocations *publisher_revocations(struct publisher *publisher);

/* Passes a close by topic or subject to the other nodes. On a single node it succeeds at once. */
void publisher_relay_close(struct publisher *publisher, const struct stream_filter *filter,
                           struct completion completion);

/* Copies the history into a new folder. See backup_start. */
void publisher_backup(struct publisher *publisher, struct text dir, struct completion completion);
bool publisher_is_backing_up(const struct publisher *publisher);

/* The age at which a committed record is evicted, or UINT64_MAX if it never is. */
uint64_t publisher_kept_ms(const struct publisher *publisher, const struct record *record);
struct event_id publisher_id_at(const struct publisher *publisher, uint64_t position);
/* Finds the event that has an idempotency key, or fails with not_found. `topic` names the key's
 * tenant, and may be absent. */
bool publisher_find_key(struct publisher *publisher, struct text key, struct text topic,
                        uint64_t *position, struct error *error);

void publisher_status(struct publisher *publisher, struct history_status *out);
struct topic_table *publisher_topics(const struct publisher *publisher);
