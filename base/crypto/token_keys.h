/* The keys that verify tokens. Each key has one algorithm: a token's header can only pick among
 * keys, never change how one is used. An empty ring never touches OpenSSL. */
#pragma once

#include "base/config/config.h"

#include <openssl/types.h>

#define TOKEN_KEYS_MAX 256

enum key_family {
    FAMILY_HMAC,
    FAMILY_RSA,
    FAMILY_ECDSA,
    FAMILY_EDDSA,
};

struct algorithm {
    const char *name;
    enum key_family family;
    const char *digest; /* OpenSSL's name; NULL for EdDSA */
    size_t digest_bytes;
};

/* NULL for one that is not supported, such as "none". */
const struct algorithm *token_algorithm_find(const char *name);

/* All zeros is an empty ring. */
struct token_keys {
    struct token_key *keys;
    size_t count;
};

/* These return NULL, or why the key is unfit, as in "is not an RSA key". `kid` may be NULL. The
 * ring keeps its own copy of each argument. */
const char *token_keys_add_secret(struct token_keys *ring, const struct algorithm *algorithm,
                                  const char *kid, struct text secret);
const char *token_keys_add_public(struct token_keys *ring, const struct algorithm *algorithm,
                                  const char *kid, EVP_PKEY *key);

/* Adds auth.keys. Fails with bad_config. */
bool token_keys_add_configured(struct token_keys *ring, const struct config *config,
                               struct error *error);
void token_keys_free(struct token_keys *ring);

enum signature_verdict {
    SIGNATURE_GOOD,
    SIGNATURE_BAD,
    SIGNATURE_NO_KEY,
};

/* Tries each key of this algorithm, unless both it and the token have a `kid` and they differ. */
enum signature_verdict token_keys_verify(const struct token_keys *ring,
                                         const struct algorithm *algorithm, const char *kid,
                                         struct text message, struct text signature);
