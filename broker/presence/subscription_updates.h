/* Publishes the private update that says that a Mercure subscription has opened or closed.
 *
 * A node publishes these for its own streams. When a node stops or falls silent, each of the others
 * publishes the ends of its subscriptions, and an idempotency key lets only one of those through.
 */
#pragma once

#include "base/model/publication.h"
#include "base/os/completion.h"
#include "broker/presence/roster.h"

struct update_publisher {
    void (*publish)(void *context, const struct publication *publication,
                    struct completion completion);
    void *context;
};

void subscription_update_publish(const struct update_publisher *publisher,
                                 const struct config *config, const struct roster_change *change);
