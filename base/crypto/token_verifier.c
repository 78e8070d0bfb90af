/* Keeps the keys and the cache of verified tokens. jwt.c verifies the signatures. */
#include "base/crypto/token_verifier.h"

#include "base/crypto/jwks.h"
#include "base/util/random.h"

#include <openssl/crypto.h>
#include <stdlib.h>

bool token_verifier_init(struct token_verifier *verifier)
{
    *verifier = (struct token_verifier){0};
    return random_fill(&verifier->token_key, sizeof verifier->token_key);
}

void token_verifier_free(struct token_verifier *verifier)
{
    token_keys_free(&verifier->keys);
    for (size_t i = 0; i < VERIFIER_CACHED_TOKENS; i++) {
        free(verifier->cached[i]);
        verifier->cached[i] = NULL;
    }
}

bool token_verifier_configure(struct token_verifier *verifier, const struct config *config,
                              struct error *error)
{
    struct token_keys keys = {0};
    if (!token_keys_add_configured(&keys, config, error) ||
        (config->auth.jwks.path && !jwks_load(&keys, &config->auth.jwks, JWKS_SILENT, error))) {
        token_keys_free(&keys);
        return false;
    }
    token_verifier_free(verifier);
    verifier->keys = keys;
    verifier->config = config;
    return true;
}

static const struct claims *verify_cached(struct token_verifier *verifier, struct text token,
                                          struct error *error)
{
    struct claims **slot =
        &verifier->cached[hash_text(&verifier->token_key, token) % VERIFIER_CACHED_TOKENS];
    /* Compare in constant time, because the cached token may be someone else's secret. */
    if (*slot && (*slot)->token.length == token.length &&
        CRYPTO_memcmp((*slot)->token.bytes, token.bytes, token.length) == 0)
        return *slot;

    const struct jwt_policy policy = {&verifier->keys, verifier->config->auth.issuer,
                                      verifier->config->auth.audience};
    struct claims *claims = jwt_verify(&policy, token, error);
    if (claims) {
        free(*slot);
        *slot = claims;
    }
    return claims;
}

/* Says why a correctly signed token cannot be used now, or returns NULL if it can. */
static const char *validity_error(const struct token_verifier *verifier,
                                  const struct revocations *revoked, const struct claims *claims,
                                  uint64_t wall_ms)
{
    if (wall_ms >= claims->expires_ms)
        return "has expired";
    if (wall_ms + verifier->config->auth.leeway_ms < claims->not_before_ms)
        return "is not valid yet (nbf)";
    if (claims->subject.bytes &&
        revocations_refuse(revoked, claims->subject, claims->issued_us, wall_ms))
        return "was revoked";
    return NULL;
}

const struct claims *token_verifier_check(struct token_verifier *verifier,
                                          const struct revocations *revoked, struct text token,
                                          uint64_t wall_ms, struct error *error)
{
    if (verifier->keys.count == 0) {
        error_set(error, ERROR_UNAUTHORIZED,
                  "the token cannot be checked, as the broker has no auth.keys");
        return NULL;
    }
    const struct claims *claims = verify_cached(verifier, token, error);
    const char *cause = claims ? validity_error(verifier, revoked, claims, wall_ms) : NULL;
    if (!cause)
        return claims;
    error_set(error, ERROR_UNAUTHORIZED, "the token %s", cause);
    return NULL;
}
