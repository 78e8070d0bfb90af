/* The set of keys that verify tokens. A token's header can choose among the keys, but cannot make a
 * key serve another family of algorithms. An empty set never calls OpenSSL. */
#pragma once

#include "base/config/config.h"
#include "base/crypto/token_algorithm.h"

#define TOKEN_KEYS_MAX 256

/* A zeroed struct is an empty set. */
struct token_keys {
    struct token_key *keys;
    size_t count;
};

/* These add one key. They return NULL, or why the key cannot be used, such as "is not an RSA key".
 * `kid` may be NULL. The set keeps its own copy of each argument. If the set is full, they
 * also set errno to ENOSPC. */
const char *token_keys_add_secret(struct token_keys *key_set, const struct algorithm *algorithm,
                                  const char *kid, struct text secret);
const char *token_keys_add_public(struct token_keys *key_set, const struct algorithm *algorithm,
                                  const char *kid, EVP_PKEY *key);
/* Adds an RSA key that verifies every RS and PS algorithm. */
const char *token_keys_add_any_rsa(struct token_keys *key_set, const char *kid, EVP_PKEY *key);

/* Adds the keys listed in auth.keys. Fails with bad_config. */
bool token_keys_add_configured(struct token_keys *key_set, const struct config *config,
                               struct error *error);
/* The same for auth.issuers[index].keys. */
bool token_keys_add_issuers_own(struct token_keys *key_set, const struct config *config,
                                size_t index, struct error *error);
/* The same for mercure.publisher_keys and mercure.subscriber_keys. */
bool token_keys_add_mercure(struct token_keys *publishers, struct token_keys *subscribers,
                            const struct config *config, struct error *error);
void token_keys_free(struct token_keys *key_set);

enum signature_result {
    SIGNATURE_GOOD,
    SIGNATURE_BAD,
    SIGNATURE_NO_KEY,
};

/* Tries each key that is for this algorithm. A key is skipped if both it and the token have a
 * `kid`, and the two differ. */
enum signature_result token_keys_verify(const struct token_keys *key_set,
                                        const struct algorithm *algorithm, const char *kid,
                                        struct text message, struct text signature);
/* True if token_keys_verify would try at least one key. */
bool token_keys_include(const struct token_keys *key_set, const struct algorithm *algorithm,
                        const char *kid);
