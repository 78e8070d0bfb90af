/* Delivers the roster's changes to presence.webhook_url, at least once, and in order for each
 * topic.
 *
 * In a cluster, every node queues every change, but only the one that has run longest sends them.
 * It tells the others how far it has got, and they remove those webhooks from their queues. When it
 * dies, the next one sends what it still has. */
#pragma once

#include "broker/outgoing/outgoing.h"
#include "broker/presence/peers.h"

struct webhooks;

struct webhooks_options {
    struct event_base *base;
    const struct config *config; /* borrowed until the next webhooks_configure */
    int folder;                  /* the history folder */
    struct outgoing *outgoing;
    struct roster *roster;
    const struct peers *peers; /* NULL on a single node */
};

/* Restores the members of the last run to the roster. It blocks on the disk. */
struct webhooks *webhooks_open(const struct webhooks_options *options, struct error *error);
/* Saves what is undelivered. The roster must still exist. Does nothing for NULL. */
void webhooks_close(struct webhooks *webhooks);
void webhooks_configure(struct webhooks *webhooks, const struct config *config);

void webhooks_add(struct webhooks *webhooks, const struct roster_change *change);
/* Nothing is sent while the webhooks are held, because another node may turn out to send it. */
void webhooks_hold(struct webhooks *webhooks, bool is_held);

struct webhook_progress webhooks_progress(const struct webhooks *webhooks);
