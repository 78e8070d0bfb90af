/* What a stream of the hub adds to presence: its active subscriptions, and its subject on those of
 * presence.topics that it names and that its token grants. */
#pragma once

#include "shm/presence/messages.h"
#include "worker/api/mercure/selectors.h"
#include "worker/api/mercure/token.h"

struct mercure_members {
    struct presence_member *all; /* never NULL after success */
    size_t count;
    struct buffer texts;
};

/* `token` may be NULL. Returns false if memory runs out. Call mercure_members_free in either case.
 */
bool mercure_members_make(struct mercure_members *out, const struct config *config,
                          const struct mercure_selectors *selectors,
                          const struct mercure_token *token);
void mercure_members_free(struct mercure_members *members);
