/* Shares presence between the nodes of a cluster, through a Redis stream of its own. Each node adds
 * reports on its own members and a heartbeat, and applies the other nodes' reports to its roster.
 * docs/reference/redis.md describes the entries.
 *
 * The stream holds nothing that must last. A node that has missed entries asks all nodes for full
 * reports, so presence recovers from any loss in Redis. */
#pragma once

#include "broker/presence/roster.h"

struct peers;

/* What a node tells the others about its webhooks. Both are wall times. */
struct webhook_progress {
    uint64_t since_ms;   /* it has followed all changes since then; 0 if it sends no webhooks */
    uint64_t through_ms; /* it has dealt with all changes before then */
};

/* What this node has to say at present. */
struct node_status {
    uint64_t node_id;
    bool knows_own_members; /* otherwise reports wait */
    struct webhook_progress webhooks;
};

struct peers_hooks {
    void *context;
    struct node_status (*status)(void *context);
    void (*entries_read)(void *context);
};

/* Borrows the roster, and copies what it needs from the config. */
struct peers *peers_new(struct event_base *base, const struct config *config, struct roster *roster,
                        const struct peers_hooks *hooks, struct error *error);
/* Calls no hook, and does not use the roster. Does nothing for NULL. */
void peers_free(struct peers *peers);
void peers_configure(struct peers *peers, const struct config *config);

/* Call these from the roster's hooks. */
void peers_set_local_streams(struct peers *peers, const struct presence_member *member);
void peers_member_left(struct peers *peers, const struct presence_member *member);

/* Tells the other nodes that this one is stopping, and from then on tells them nothing. */
void peers_say_goodbye(struct peers *peers);

/* True if this node's entries are reaching Redis, as far as it knows. */
bool peers_are_reachable(const struct peers *peers);
/* True once this node has had time to hear of the others, and while it has all their members. */
bool peers_are_known(const struct peers *peers);
/* Of the other nodes that send webhooks, the one that has done so longest, if that is longer than
 * this node. Otherwise since_ms is 0. */
struct webhook_progress peers_senior_sender(const struct peers *peers);
