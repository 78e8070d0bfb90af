/* Verifies a JSON Web Token and reads its claims. Verification does not look at the clock: the
 * caller must check `expires_ms` and `not_before_ms`. An error message may quote the token's `iss`,
 * `aud`, `alg` and `kid`, but nothing from which the token could be rebuilt. */
#pragma once

#include "base/crypto/claims.h"
#include "base/crypto/token_keys.h"

#define JWT_MAX_BYTES (64u << 10)

/* An entry of auth.issuers, and the only keys that verify its tokens. */
struct jwt_issuer {
    const struct config_issuer *config;
    struct token_keys keys; /* empty until a key set has been fetched */
};

struct jwt_policy {
    /* These three are for the tokens whose `iss` is none of `issuers`. */
    const struct token_keys *keys;
    const char *issuer, *audience; /* NULL accepts any */

    const struct jwt_issuer *issuers;
    size_t issuer_count;
};

/* Returns NULL on failure. The error is unauthorized, or else unavailable: if memory ran out, or if
 * the token's issuer has no keys yet. */
struct claims *jwt_verify(const struct jwt_policy *policy, struct text text, struct error *error);

/* The same, for a caller that reads the claims itself, and must release them. *issuer becomes NULL
 * for a token that policy->keys verified. */
json_t *jwt_verify_payload(const struct jwt_policy *policy, struct text text,
                           const struct config_issuer **issuer, struct error *error);

/* True if the header's `typ` is this media type, with or without "application/", in any case. */
bool jwt_has_type(struct text token, struct text type);

/* The token's issuer, if its keys are fetched and none of them has the token's `kid` and `alg`.
 * Otherwise NULL. It checks no signature. */
const struct config_issuer *jwt_find_issuer_lacking_key(const struct jwt_policy *policy,
                                                        struct text text);

/* True if the text has three parts, of which the first is a JSON object in base64url. */
bool jwt_is_token(struct text text);
