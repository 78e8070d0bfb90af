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
    struct token_keys keys, mercure_publisher_keys, mercure_subscriber_keys;
    uint64_t generation; /* grows whenever the configuration or a key changes */
    struct jwt_issuer issuers[CONFIG_MAX_ISSUERS]; /* in the configuration's order */
    struct claims *answer; /* the last result of token_verifier_check_answer */
    struct hash_key token_key;
    struct claims *cached[VERIFIER_CACHED_TOKENS]; /* by the token's hash; NULL if empty */
};

/* Returns false if the kernel gives no random key. */
bool token_verifier_init(struct token_verifier *verifier);
void token_verifier_free(struct token_verifier *verifier);

/* Loads the configuration's keys, and borrows the configuration until the next successful call or
 * token_verifier_free. On failure the error is bad_config, and nothing has changed. A fetched key
 * set is kept if its issuer and jwks_url are unchanged.
 */
bool token_verifier_configure(struct token_verifier *verifier, const struct config *config,
                              struct error *error);

/* Replaces the keys of an issuer whose keys are fetched. It ignores any other issuer. On failure
 * the issuer has no keys. */
bool token_verifier_set_fetched_keys(struct token_verifier *verifier, struct text issuer,
                                     struct text jwks, struct error *error);
/* See jwt_find_issuer_lacking_key. */
const struct config_issuer *token_verifier_find_issuer_lacking_key(struct token_verifier *verifier,
                                                                   struct text token);

/* Says why a correctly signed token cannot be used now, such as "has expired", or returns NULL. */
const char *token_verifier_validity_error(const struct token_verifier *verifier,
                                          const struct revocations *revoked,
                                          const struct claims *claims, uint64_t wall_ms);

/* The claims are valid until the next call. On failure, returns NULL, with an error as for
 * jwt_verify. */
const struct claims *token_verifier_check(struct token_verifier *verifier,
                                          const struct revocations *revoked, struct text token,
                                          uint64_t wall_ms, struct error *error);
/* The same for the body of a 200 from auth.authorize_url. Every failure is unavailable, since a new
 * answer may well be good. */
const struct claims *token_verifier_check_answer(struct token_verifier *verifier,
                                                 const struct revocations *revoked,
                                                 struct text json, uint64_t issued_us,
                                                 uint64_t wall_ms, struct error *error);

/* The claims of a token whose signature has lately been verified, or NULL. It checks nothing, so
 * the token may have expired or been revoked. */
const struct claims *token_verifier_find_verified(struct token_verifier *verifier,
                                                  struct text token);
