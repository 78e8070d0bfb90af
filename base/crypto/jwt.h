/* Verifies a JSON Web Token and reads its claims. The result does not depend on the time: whoever
 * uses the claims checks them against the clock. No message repeats any part of a token. */
#pragma once

#include "base/crypto/token_keys.h"

#define JWT_MAX_BYTES (64u << 10)
#define SUBJECT_MAX_BYTES 1024

enum grant_kind {
    GRANT_SUBSCRIBE,
    GRANT_PUBLISH,
    GRANT_KIND_COUNT,
};

/* One allocation, which holds all that it points to: release it with free. */
struct claims {
    struct text token;
    struct text subject;                          /* absent if there is none, or it is empty */
    uint64_t expires_ms, not_before_ms;           /* wall time */
    uint64_t issued;                              /* Unix seconds; 0 if it does not say */
    struct config_texts grants[GRANT_KIND_COUNT]; /* valid selectors */
    struct text selectors[];
};

struct jwt_policy {
    const struct token_keys *keys;
    const char *issuer, *audience; /* or NULL */
};

/* NULL on failure: unauthorized, or unavailable without memory. */
struct claims *jwt_verify(const struct jwt_policy *policy, struct text token, struct error *error);
