/* Asks auth.authorize_url on behalf of all the workers.
 *
 * Requests with the same credentials, topics and address share one call, and then its answer for
 * auth.authorize_reuse. Questions beyond the limit on calls wait in a bounded queue. Whatever goes
 * wrong, the asker is told to retry. */
#pragma once

#include "broker/identity/askers.h"
#include "broker/outgoing/outgoing.h"

struct authorizer;

/* Borrows its arguments, and `config` until the next authorizer_configure. Returns NULL on failure.
 */
struct authorizer *authorizer_new(const struct config *config, struct outgoing *outgoing,
                                  const struct worker_list *workers,
                                  const struct revocations *revoked);
/* Does nothing for NULL. */
void authorizer_free(struct authorizer *authorizer);

/* Also drops the kept answers. */
void authorizer_configure(struct authorizer *authorizer, const struct config *config);

void authorizer_ask(struct authorizer *authorizer, const struct message_ask *ask,
                    struct asker asker);

/* Drops the answers that are kept for this subject. */
void authorizer_revoke(struct authorizer *authorizer, struct text subject);

/* Call this regularly. It frees the answers that can no longer be reused. */
void authorizer_tick(struct authorizer *authorizer);

/* True if no question is waiting for its answer. */
bool authorizer_is_idle(const struct authorizer *authorizer);
