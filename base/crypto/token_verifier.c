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

static void forget_tokens(struct token_verifier *verifier)
{
    for (size_t i = 0; i < VERIFIER_CACHED_TOKENS; i++) {
        free(verifier->cached[i]);
        verifier->cached[i] = NULL;
    }
}

void token_verifier_free(struct token_verifier *verifier)
{
    token_keys_free(&verifier->keys);
    token_keys_free(&verifier->mercure_publisher_keys);
    token_keys_free(&verifier->mercure_subscriber_keys);
    for (size_t i = 0; i < CONFIG_MAX_ISSUERS; i++)
        token_keys_free(&verifier->issuers[i].keys);
    forget_tokens(verifier);
    free(verifier->answer);
    verifier->answer = NULL;
}

static bool has_same_source(const struct config_issuer *a, const struct config_issuer *b)
{
    return config_issuer_fetches_keys(a) && config_issuer_fetches_keys(b) &&
           strcmp(a->issuer, b->issuer) == 0 &&
           text_equals(text_from(a->jwks_url), text_from(b->jwks_url));
}

static void move_fetched_keys(struct token_verifier *from, struct jwt_issuer *to)
{
    for (size_t i = 0; i < CONFIG_MAX_ISSUERS; i++) {
        struct jwt_issuer *old = &from->issuers[i];
        if (old->keys.count > 0 && has_same_source(old->config, to->config)) {
            to->keys = old->keys;
            old->keys = (struct token_keys){0};
        }
    }
}

bool token_verifier_configure(struct token_verifier *verifier, const struct config *config,
                              struct error *error)
{
    struct token_verifier next = {
        .config = config, .token_key = verifier->token_key, .generation = verifier->generation + 1};
    bool ok =
        token_keys_add_configured(&next.keys, config, error) &&
        token_keys_add_mercure(&next.mercure_publisher_keys, &next.mercure_subscriber_keys, config,
                               error) &&
        (!config->auth.jwks.path || jwks_load(&next.keys, &config->auth.jwks, JWKS_SILENT, error));
    for (size_t i = 0; ok && i < config->auth.issuer_count; i++) {
        next.issuers[i].config = &config->auth.issuers[i];
        ok = token_keys_add_issuers_own(&next.issuers[i].keys, config, i, error);
    }
    for (size_t i = 0; ok && i < config->auth.issuer_count; i++)
        move_fetched_keys(verifier, &next.issuers[i]);
    token_verifier_free(ok ? verifier : &next);
    if (ok)
        *verifier = next;
    return ok;
}

bool token_verifier_set_fetched_keys(struct token_verifier *verifier, struct text issuer,
                                     struct text jwks, struct error *error)
{
    for (size_t i = 0; i < verifier->config->auth.issuer_count; i++) {
        struct jwt_issuer *entry = &verifier->issuers[i];
        if (!text_equals(text_from(entry->config->issuer), issuer) ||
            !config_issuer_fetches_keys(entry->config))
            continue;
        /* A cached token may have been signed with a key that is now withdrawn. */
        forget_tokens(verifier);
        verifier->generation++;
        token_keys_free(&entry->keys);
        if (!jwks_load_fetched(&entry->keys, entry->config->issuer, jwks, JWKS_SILENT, error)) {
            token_keys_free(&entry->keys);
            return false;
        }
    }
    return true;
}

static struct jwt_policy policy_of(const struct token_verifier *verifier)
{
    const struct config *config = verifier->config;
    return (struct jwt_policy){&verifier->keys, config->auth.issuer, config->auth.audience,
                               verifier->issuers, config->auth.issuer_count};
}

static struct claims **slot_for(struct token_verifier *verifier, struct text token)
{
    return &verifier->cached[hash_text(&verifier->token_key, token) % VERIFIER_CACHED_TOKENS];
}

/* It compares in constant time, because the cached token may be someone else's secret. */
static bool is_of_token(const struct claims *claims, struct text token)
{
    return claims && claims->token.length == token.length &&
           CRYPTO_memcmp(claims->token.bytes, token.bytes, token.length) == 0;
}

const struct config_issuer *token_verifier_find_issuer_lacking_key(struct token_verifier *verifier,
                                                                   struct text token)
{
    const struct jwt_policy policy = policy_of(verifier);
    return is_of_token(*slot_for(verifier, token), token)
               ? NULL
               : jwt_find_issuer_lacking_key(&policy, token);
}

const struct claims *token_verifier_find_verified(struct token_verifier *verifier,
                                                  struct text token)
{
    const struct claims *claims = *slot_for(verifier, token);
    return is_of_token(claims, token) ? claims : NULL;
}

static const struct claims *verify_cached(struct token_verifier *verifier, struct text token,
                                          struct error *error)
{
    struct claims **slot = slot_for(verifier, token);
    if (is_of_token(*slot, token))
        return *slot;

    const struct jwt_policy policy = policy_of(verifier);
    struct claims *claims = jwt_verify(&policy, token, error);
    if (claims) {
        free(*slot);
        *slot = claims;
    }
    return claims;
}

const char *token_verifier_validity_error(const struct token_verifier *verifier,
                                          const struct revocations *revoked,
                                          const struct claims *claims, uint64_t wall_ms)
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
    if (verifier->keys.count == 0 && verifier->config->auth.issuer_count == 0) {
        error_set(error, ERROR_UNAUTHORIZED,
                  "the token cannot be checked, as the broker has no auth.keys");
        return NULL;
    }
    const struct claims *claims = verify_cached(verifier, token, error);
    const char *cause =
        claims ? token_verifier_validity_error(verifier, revoked, claims, wall_ms) : NULL;
    if (!cause)
        return claims;
    error_set(error, ERROR_UNAUTHORIZED, "the token %s", cause);
    return NULL;
}

const struct claims *token_verifier_check_answer(struct token_verifier *verifier,
                                                 const struct revocations *revoked,
                                                 struct text json, uint64_t issued_us,
                                                 uint64_t wall_ms, struct error *error)
{
    free(verifier->answer);
    verifier->answer = claims_from_answer(json, issued_us, error);
    const char *cause = verifier->answer ? token_verifier_validity_error(verifier, revoked,
                                                                         verifier->answer, wall_ms)
                                         : NULL;
    if (!cause)
        return verifier->answer;
    error_set(error, ERROR_UNAVAILABLE, "the answer of auth.authorize_url %s; try again", cause);
    return NULL;
}
