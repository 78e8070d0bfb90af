/* Checks tokens against the configured keys, the clock and the revocations. Each worker has a
 * verifier, and the master has one for the HTTP API.
 *
 * Recently verified tokens are cached, so a client that repeats its token has its signature checked
 * only once. Expiry and revocation are checked on every use. */
#pragma once

#include "base/crypto/jwt.h"
#include "base/model/revocations.h"

#define VERIFIER_CACHED_TOKENS 64

struct token_verifier {
    const struct config *config;
    struct token_keys keys;
    struct hash_key token_key;
    struct claims *cached[VERIFIER_CACHED_TOKENS]; /* by the token's hash; NULL if empty */
};

/* Returns false if the kernel gives no random key. */
bool token_verifier_init(struct token_verifier *verifier);
void token_verifier_free(struct token_verifier *verifier);

/* Loads the configuration's keys, and borrows the configuration until the next successful call. On
 * failure the error is bad_config, and nothing has changed. */
bool token_verifier_configure(struct token_verifier *verifier, const struct config *config,
                              struct error *error);

/* The claims are valid until the next call. On failure, returns NULL; the error is unauthorized, or
 * unavailable if memory ran out. */
const struct claims *token_verifier_check(struct token_verifier *verifier,
                                          const struct revocations *revoked, struct text token,
                                          uint64_t wall_ms, struct error *error);
