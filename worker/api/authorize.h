/* Who may subscribe and publish: tokens, their grants, public selectors and revocations.
 *
 * The last few good tokens are remembered, so a publisher that repeats its token pays for the
 * signature once. Expiry and revocation are checked on every use. */
#pragma once

#include "base/crypto/jwt.h"
#include "base/model/publication.h"
#include "worker/api/denylist.h"
#include "worker/history/subscribe_options.h"

#define AUTH_CACHED_TOKENS 64

struct auth {
    const struct config *config;
    struct token_keys keys;
    struct denylist revoked;
    struct hash_key token_key;
    struct claims *cached[AUTH_CACHED_TOKENS]; /* by the token's hash; or NULL */
};

/* False if the kernel gave no random key. */
bool auth_init(struct auth *auth);
void auth_free(struct auth *auth);

/* Borrows the config. On failure, with bad_config, nothing has changed. */
bool auth_configure(struct auth *auth, const struct config *config, struct error *error);

/* An empty token is none. These fail with unauthorized or forbidden, or without memory as
 * unavailable. */

/* *claims is valid until the next call, and NULL for an anonymous subscriber. */
bool auth_check_subscriber(struct auth *auth, struct text token,
                           const struct subscribe_options *options, uint64_t wall_ms,
                           const struct claims **claims, struct error *error);
bool auth_check_publisher(struct auth *auth, struct text token,
                          const struct publication *publication, uint64_t wall_ms,
                          struct error *error);
