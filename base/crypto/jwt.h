/* Verifies a JSON Web Token and reads its claims. Verification does not look at the clock: the
 * caller must check `expires_ms` and `not_before_ms`. No error message quotes any part of a
 * token. */
#pragma once

#include "base/crypto/token_keys.h"

#define JWT_MAX_BYTES (64u << 10)
#define SUBJECT_MAX_BYTES 1024

enum grant_kind {
    GRANT_SUBSCRIBE,
    GRANT_PUBLISH,
    GRANT_ADMIN,
    GRANT_KIND_COUNT,
};

/* The claims and everything that they point to are one allocation. Release it with free(). */
struct claims {
    struct text token;
    struct text subject;                          /* absent if the claim is missing or empty */
    uint64_t expires_ms, not_before_ms;           /* wall time */
    uint64_t issued_us;                           /* wall time; 0 if the token has no iat */
    struct config_texts grants[GRANT_KIND_COUNT]; /* invalid selectors are left out */
    struct text selectors[];
};

struct jwt_policy {
    const struct token_keys *keys;
    const char *issuer, *audience; /* NULL accepts any */
};

/* Returns NULL on failure. The error is unauthorized, or unavailable if memory ran out. */
struct claims *jwt_verify(const struct jwt_policy *policy, struct text token, struct error *error);
