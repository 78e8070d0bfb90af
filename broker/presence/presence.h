/* Presence: which subjects have streams on which topics, on any node. It does not use the log.
 *
 *   workers ──reports──▶ worker_links.c ──▶ roster.c ◀── peers.c ◀──reports──▶ other nodes
 *   workers ◀─changes─── worker_links.c ◀───┘   └──▶ webhooks.c ──▶ the application
 *
 * The workers know their own streams, and all else is derived from their reports. A master can
 * therefore rebuild its state at any time by asking them again.
 *
 * Mercure's active subscriptions are members too; see shm/presence/subscriptions.h. There is no
 * presence until those or presence.topics are first set, and every function here does nothing for
 * NULL. */
#pragma once

#include "broker/outgoing/outgoing.h"
#include "broker/presence/subscription_updates.h"
#include "broker/presence/worker_links.h"

struct presence;

/* Everything is borrowed; the configuration until the next presence_configure. */
struct presence_options {
    struct event_base *base;
    const struct config *config;
    int history_folder;
    struct outgoing *outgoing;
    struct worker_finder workers;
    struct update_publisher updates;
};

/* It may block on the disk. */
struct presence *presence_new(const struct presence_options *options, struct error *error);
/* Saves the undelivered webhooks. */
void presence_free(struct presence *presence);
void presence_configure(struct presence *presence, const struct config *config);

/* Call this when the broker starts to drain. The other nodes are told, and on this one nobody
 * leaves any more, because the clients may come back to the next broker. */
void presence_stop(struct presence *presence);

/* Takes the body of MESSAGE_PRESENCE, and returns false if it cannot. */
bool presence_handle_message(struct presence *presence, uint64_t serial, struct text body);
void presence_remove_worker(struct presence *presence, uint64_t serial);
/* Ends the wait at the start, unless an old worker or another node has yet to report. */
void presence_note_workers_ready(struct presence *presence);

/* For an upgrade in place. The old master saves its node id, so that the other nodes do not count
 * its streams twice, and the members in their grace period, which nobody will report again. The new
 * master restores them and adopts each old worker, both before the loop runs. No snapshot is sent,
 * and nobody leaves, until those workers have reported their members again. */
void presence_save(const struct presence *presence, struct buffer *out);
/* Returns false if `saved` is malformed. */
bool presence_restore(struct presence *presence, struct text saved);
void presence_adopt_worker(struct presence *presence, uint64_t serial);

/* Visits the topic's members whose subjects sort after `after`, in byte order. Returns the number
 * of all its members. */
size_t presence_list(const struct presence *presence, struct text topic, struct text after,
                     presence_visitor *visit, void *context);
