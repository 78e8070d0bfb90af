/* Fetches the key sets of auth.issuers, and gives them to the workers.
 *
 * A set is fetched at the start, after a reload, at each refresh_interval, and when a worker meets
 * a token whose key is unknown. A fetch that fails leaves the last good set in use. */
#pragma once

#include "base/os/callback.h"
#include "broker/identity/askers.h"
#include "broker/outgoing/outgoing.h"

struct key_sets;

/* Borrows its arguments, and `config` until the next key_sets_configure. It reads the saved sets
 * from the history folder, which blocks. `changed` is called when a fetched set differs from the
 * last. Returns NULL if memory runs out. */
struct key_sets *key_sets_new(struct event_base *base, const struct config *config,
                              struct outgoing *outgoing, const struct worker_list *workers,
                              int history_fd, struct callback changed);
/* Does nothing for NULL. */
void key_sets_free(struct key_sets *sets);

/* Keeps the sets whose issuer and jwks_url have not changed. */
void key_sets_configure(struct key_sets *sets, const struct config *config);

/* Sends every set to a new worker. Call it after the worker's first CONFIG. */
void key_sets_send(const struct key_sets *sets, const struct worker_process *worker);

/* The issuer's present set; empty if it has none. It is valid until control returns to the loop. */
struct text key_sets_find(const struct key_sets *sets, struct text issuer);

/* Answers once the issuer's set has been fetched again, or at once if that is not allowed yet. */
void key_sets_ask(struct key_sets *sets, struct text issuer, struct asker asker);
