/* Stores token keys and verifies signatures with them. A key's strength is checked when it is
 * loaded, so a weak key makes the start or the reload fail. */
#include "base/crypto/token_keys.h"

#include "base/crypto/pem.h"

#include <errno.h>
#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/evp.h>

struct token_key {
    const struct algorithm *algorithm;
    bool is_for_whole_family; /* it verifies each algorithm of that family that takes it */
    char *kid;                /* may be NULL */
    EVP_MAC_CTX *mac;         /* for FAMILY_HMAC, initialised with the secret */
    EVP_PKEY *public_key;     /* for the other families */
};

static void free_key(struct token_key *key)
{
    free(key->kid);
    EVP_MAC_CTX_free(key->mac);
    EVP_PKEY_free(key->public_key);
}

/* Takes ownership of the OpenSSL objects in `key`, even on failure. */
static const char *add_key(struct token_keys *key_set, struct token_key key, const char *kid)
{
    if (key_set->count == TOKEN_KEYS_MAX) {
        free_key(&key);
        errno = ENOSPC;
        return "is one too many: there may be 256 keys in all";
    }
    struct token_key *keys = reallocarray(key_set->keys, key_set->count + 1, sizeof *keys);
    if (keys)
        key_set->keys = keys;
    key.kid = kid ? strdup(kid) : NULL;
    if (!keys || (kid && !key.kid)) {
        free_key(&key);
        return "cannot be loaded: out of memory";
    }
    keys[key_set->count++] = key;
    return NULL;
}

static const char *secret_error(const struct algorithm *algorithm, struct text secret)
{
    if (algorithm->family != FAMILY_HMAC)
        return "is a secret, but this algorithm takes a public key";
    if (secret.length < algorithm->digest_bytes)
        return "is too short: HS256 needs at least 32 bytes, HS384 48 and HS512 64; "
               "`openssl rand -hex 32` makes one for any of them";
    /* If a public key were used as a secret, anyone who has seen it could sign tokens. */
    if (pem_has_marker(secret, TEXT("-----BEGIN ")))
        return "is a PEM file, not a shared secret; use public_key_file, with an algorithm such as "
               "RS256";
    return NULL;
}

const char *token_keys_add_secret(struct token_keys *key_set, const struct algorithm *algorithm,
                                  const char *kid, struct text secret)
{
    const char *error_text = secret_error(algorithm, secret);
    if (error_text)
        return error_text;
    EVP_MAC *hmac = EVP_MAC_fetch(NULL, "HMAC", NULL);
    EVP_MAC_CTX *mac = hmac ? EVP_MAC_CTX_new(hmac) : NULL;
    EVP_MAC_free(hmac);
    const OSSL_PARAM parameters[] = {
        OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, (char *)algorithm->digest, 0),
        OSSL_PARAM_END,
    };
    if (!mac || !EVP_MAC_init(mac, (const uint8_t *)secret.bytes, secret.length, parameters)) {
        EVP_MAC_CTX_free(mac);
        return "cannot be loaded: OpenSSL offers no such HMAC";
    }
    return add_key(key_set, (struct token_key){.algorithm = algorithm, .mac = mac}, kid);
}

static const char *add_public(struct token_keys *key_set, struct token_key key, const char *kid)
{
    const char *error_text = token_algorithm_key_error(key.algorithm, key.public_key);
    if (error_text)
        return error_text;
    if (!EVP_PKEY_up_ref(key.public_key))
        return "cannot be loaded: out of memory";
    return add_key(key_set, key, kid);
}

const char *token_keys_add_public(struct token_keys *key_set, const struct algorithm *algorithm,
                                  const char *kid, EVP_PKEY *key)
{
    /* An Edwards key has one algorithm, which has two names. */
    struct token_key added = {algorithm, algorithm->family == FAMILY_EDDSA, .public_key = key};
    return add_public(key_set, added, kid);
}

const char *token_keys_add_any_rsa(struct token_keys *key_set, const char *kid, EVP_PKEY *key)
{
    struct token_key added = {token_algorithm_find("RS256"), true, .public_key = key};
    return add_public(key_set, added, kid);
}

static bool add_configured(struct token_keys *key_set, const struct config_token_key *key,
                           const char *list, size_t index, struct error *error)
{
    const struct algorithm *algorithm = token_algorithm_find(key->alg);
    if (!algorithm)
        return error_set(error, ERROR_BAD_CONFIG, "%s[%zu].alg: write " TOKEN_ALGORITHM_NAMES, list,
                         index);
    if (!key->public_key.path) {
        const char *error_text = token_keys_add_secret(key_set, algorithm, key->kid, key->secret);
        return !error_text || error_set(error, ERROR_BAD_CONFIG, "%s[%zu]: the secret %s", list,
                                        index, error_text);
    }
    EVP_PKEY *public_key;
    const char *error_text = pem_read_public_key(key->public_key.content, &public_key);
    if (!error_text)
        error_text = token_keys_add_public(key_set, algorithm, key->kid, public_key);
    EVP_PKEY_free(public_key);
    return !error_text || error_set(error, ERROR_BAD_CONFIG, "%s[%zu].public_key_file: %s %s", list,
                                    index, key->public_key.path, error_text);
}

static bool add_list(struct token_keys *key_set, const char *list,
                     const struct config_token_key *keys, size_t count, struct error *error)
{
    for (size_t i = 0; i < count; i++)
        if (!add_configured(key_set, &keys[i], list, i, error))
            return false;
    return true;
}

bool token_keys_add_configured(struct token_keys *key_set, const struct config *config,
                               struct error *error)
{
    return add_list(key_set, "auth.keys", config->auth.keys, config->auth.key_count, error);
}

bool token_keys_add_issuers_own(struct token_keys *key_set, const struct config *config,
                                size_t index, struct error *error)
{
    const struct config_issuer *issuer = &config->auth.issuers[index];
    char list[64];
    (void)snprintf(list, sizeof list, "auth.issuers[%zu].keys", index);
    return add_list(key_set, list, issuer->keys, issuer->key_count, error);
}

bool token_keys_add_mercure(struct token_keys *publishers, struct token_keys *subscribers,
                            const struct config *config, struct error *error)
{
    return add_list(publishers, "mercure.publisher_keys", config->mercure.publisher_keys,
                    config->mercure.publisher_key_count, error) &&
           add_list(subscribers, "mercure.subscriber_keys", config->mercure.subscriber_keys,
                    config->mercure.subscriber_key_count, error);
}

void token_keys_free(struct token_keys *key_set)
{
    for (size_t i = 0; i < key_set->count; i++)
        free_key(&key_set->keys[i]);
    free(key_set->keys);
    *key_set = (struct token_keys){0};
}

static bool verify_mac(const struct token_key *key, struct text message, struct text signature)
{
    uint8_t expected[EVP_MAX_MD_SIZE];
    size_t length = 0;
    /* Work on a copy, because early releases of OpenSSL 3.0 cannot reset a context and keep its
     * key. */
    EVP_MAC_CTX *mac = EVP_MAC_CTX_dup(key->mac);
    bool computed = mac && EVP_MAC_update(mac, (const uint8_t *)message.bytes, message.length) &&
                    EVP_MAC_final(mac, expected, &length, sizeof expected);
    EVP_MAC_CTX_free(mac);
    return computed && signature.length == length &&
           CRYPTO_memcmp(expected, signature.bytes, length) == 0;
}

static bool verify_public(const struct token_key *key, const struct algorithm *algorithm,
                          struct text message, struct text signature)
{
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    EVP_PKEY_CTX *key_context = NULL;
    bool good = context &&
                EVP_DigestVerifyInit_ex(context, &key_context, algorithm->digest, NULL, NULL,
                                        key->public_key, NULL) == 1 &&
                token_algorithm_set_padding(algorithm, key_context) &&
                EVP_DigestVerify(context, (const uint8_t *)signature.bytes, signature.length,
                                 (const uint8_t *)message.bytes, message.length) == 1;
    EVP_MD_CTX_free(context);
    return good;
}

/* A JWT signature is r followed by s, and OpenSSL expects them encoded in DER. */
static bool verify_ecdsa(const struct token_key *key, struct text message, struct text signature)
{
    size_t half = key->algorithm->number_bytes;
    if (signature.length != 2 * half)
        return false;
    const uint8_t *bytes = (const uint8_t *)signature.bytes;
    BIGNUM *r = BN_bin2bn(bytes, (int)half, NULL);
    BIGNUM *s = BN_bin2bn(bytes + half, (int)half, NULL);
    ECDSA_SIG *pair = ECDSA_SIG_new();
    uint8_t *der = NULL;
    int length = 0;
    if (pair && ECDSA_SIG_set0(pair, r, s)) {
        length = i2d_ECDSA_SIG(pair, &der);
    } else {
        BN_free(r);
        BN_free(s);
    }
    bool good = length > 0 && verify_public(key, key->algorithm, message,
                                            (struct text){(char *)der, (size_t)length});
    OPENSSL_free(der);
    ECDSA_SIG_free(pair);
    return good;
}

static bool is_for(const struct token_key *key, const struct algorithm *algorithm, const char *kid)
{
    if (kid && key->kid && strcmp(kid, key->kid) != 0)
        return false;
    return key->algorithm == algorithm ||
           (key->is_for_whole_family && token_algorithm_takes(algorithm, key->public_key));
}

static bool verify(const struct token_key *key, const struct algorithm *algorithm,
                   struct text message, struct text signature)
{
    switch (key->algorithm->family) {
    case FAMILY_HMAC:
        return verify_mac(key, message, signature);
    case FAMILY_ECDSA:
        return verify_ecdsa(key, message, signature);
    default:
        return verify_public(key, algorithm, message, signature);
    }
}

bool token_keys_include(const struct token_keys *key_set, const struct algorithm *algorithm,
                        const char *kid)
{
    for (size_t i = 0; i < key_set->count; i++)
        if (is_for(&key_set->keys[i], algorithm, kid))
            return true;
    return false;
}

enum signature_result token_keys_verify(const struct token_keys *key_set,
                                        const struct algorithm *algorithm, const char *kid,
                                        struct text message, struct text signature)
{
    enum signature_result result = SIGNATURE_NO_KEY;
    for (size_t i = 0; i < key_set->count; i++) {
        const struct token_key *key = &key_set->keys[i];
        if (!is_for(key, algorithm, kid))
            continue;
        if (verify(key, algorithm, message, signature))
            return SIGNATURE_GOOD;
        ERR_clear_error();
        result = SIGNATURE_BAD;
    }
    return result;
}
