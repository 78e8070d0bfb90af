/* Stores token keys and verifies signatures with them. A key's strength is checked when it is
 * loaded, so a weak key makes the start or the reload fail. */
#include "base/crypto/token_keys.h"

#include "base/crypto/pem.h"

#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/evp.h>

#define RSA_MIN_BITS 2048
#define P256_NUMBER_BYTES 32

struct token_key {
    const struct algorithm *algorithm;
    char *kid;            /* may be NULL */
    EVP_MAC_CTX *mac;     /* for FAMILY_HMAC, initialised with the secret */
    EVP_PKEY *public_key; /* for the other families */
};

static const struct algorithm algorithms[] = {
    {"HS256", FAMILY_HMAC, "SHA256", 32},  {"HS384", FAMILY_HMAC, "SHA384", 48},
    {"HS512", FAMILY_HMAC, "SHA512", 64},  {"RS256", FAMILY_RSA, "SHA256", 32},
    {"ES256", FAMILY_ECDSA, "SHA256", 32}, {"EdDSA", FAMILY_EDDSA, NULL, 0},
};

const struct algorithm *token_algorithm_find(const char *name)
{
    for (size_t i = 0; name && i < COUNT_OF(algorithms); i++)
        if (strcmp(name, algorithms[i].name) == 0)
            return &algorithms[i];
    return NULL;
}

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
        return "is a PEM file, not a shared secret; use public_key_file with RS256, ES256 or EdDSA";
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

static const char *rsa_error(const EVP_PKEY *key)
{
    if (!EVP_PKEY_is_a(key, "RSA"))
        return "is not an RSA key, which RS256 needs";
    if (EVP_PKEY_get_bits(key) < RSA_MIN_BITS)
        return "is too weak: an RSA key needs at least 2048 bits";
    BIGNUM *exponent = NULL;
    bool valid = EVP_PKEY_get_bn_param(key, OSSL_PKEY_PARAM_RSA_E, &exponent) &&
                 BN_is_odd(exponent) && !BN_is_one(exponent);
    BN_free(exponent);
    return valid ? NULL : "is too weak: its RSA exponent must be odd and above 1";
}

static bool is_on_p256(const EVP_PKEY *key)
{
    char curve[32];
    return EVP_PKEY_is_a(key, "EC") && EVP_PKEY_get_group_name(key, curve, sizeof curve, NULL) &&
           strcmp(curve, SN_X9_62_prime256v1) == 0;
}

static const char *public_key_error(const struct algorithm *algorithm, const EVP_PKEY *key)
{
    switch (algorithm->family) {
    case FAMILY_RSA:
        return rsa_error(key);
    case FAMILY_ECDSA:
        return is_on_p256(key) ? NULL : "is not a P-256 key, which ES256 needs";
    case FAMILY_EDDSA:
        return EVP_PKEY_is_a(key, "ED25519") || EVP_PKEY_is_a(key, "ED448")
                   ? NULL
                   : "is not an Ed25519 or Ed448 key, which EdDSA needs";
    default:
        return "is a public key, but this algorithm takes a secret";
    }
}

const char *token_keys_add_public(struct token_keys *key_set, const struct algorithm *algorithm,
                                  const char *kid, EVP_PKEY *key)
{
    const char *error_text = public_key_error(algorithm, key);
    if (error_text)
        return error_text;
    if (!EVP_PKEY_up_ref(key))
        return "cannot be loaded: out of memory";
    return add_key(key_set, (struct token_key){.algorithm = algorithm, .public_key = key}, kid);
}

static bool add_configured(struct token_keys *key_set, const struct config_key *key, size_t index,
                           struct error *error)
{
    const struct algorithm *algorithm = token_algorithm_find(key->alg);
    if (!algorithm)
        return error_set(error, ERROR_BAD_CONFIG,
                         "auth.keys[%zu].alg: write HS256, HS384, HS512, RS256, ES256 or EdDSA",
                         index);
    if (!key->public_key.path) {
        const char *error_text = token_keys_add_secret(key_set, algorithm, key->kid, key->secret);
        return !error_text || error_set(error, ERROR_BAD_CONFIG, "auth.keys[%zu]: the secret %s",
                                        index, error_text);
    }
    EVP_PKEY *public_key;
    const char *error_text = pem_read_public_key(key->public_key.content, &public_key);
    if (!error_text)
        error_text = token_keys_add_public(key_set, algorithm, key->kid, public_key);
    EVP_PKEY_free(public_key);
    return !error_text ||
           error_set(error, ERROR_BAD_CONFIG, "auth.keys[%zu].public_key_file: %s %s", index,
                     key->public_key.path, error_text);
}

bool token_keys_add_configured(struct token_keys *key_set, const struct config *config,
                               struct error *error)
{
    for (size_t i = 0; i < config->auth.key_count; i++)
        if (!add_configured(key_set, &config->auth.keys[i], i, error))
            return false;
    return true;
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

static bool verify_public(const struct token_key *key, struct text message, struct text signature)
{
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool good = context &&
                EVP_DigestVerifyInit_ex(context, NULL, key->algorithm->digest, NULL, NULL,
                                        key->public_key, NULL) == 1 &&
                EVP_DigestVerify(context, (const uint8_t *)signature.bytes, signature.length,
                                 (const uint8_t *)message.bytes, message.length) == 1;
    EVP_MD_CTX_free(context);
    return good;
}

/* A JWT signature is r followed by s, and OpenSSL expects them encoded in DER. */
static bool verify_ecdsa(const struct token_key *key, struct text message, struct text signature)
{
    if (signature.length != (size_t)2 * P256_NUMBER_BYTES)
        return false;
    const uint8_t *bytes = (const uint8_t *)signature.bytes;
    BIGNUM *r = BN_bin2bn(bytes, P256_NUMBER_BYTES, NULL);
    BIGNUM *s = BN_bin2bn(bytes + P256_NUMBER_BYTES, P256_NUMBER_BYTES, NULL);
    ECDSA_SIG *pair = ECDSA_SIG_new();
    uint8_t *der = NULL;
    int length = 0;
    if (pair && ECDSA_SIG_set0(pair, r, s)) {
        length = i2d_ECDSA_SIG(pair, &der);
    } else {
        BN_free(r);
        BN_free(s);
    }
    bool good =
        length > 0 && verify_public(key, message, (struct text){(char *)der, (size_t)length});
    OPENSSL_free(der);
    ECDSA_SIG_free(pair);
    return good;
}

static bool verify(const struct token_key *key, struct text message, struct text signature)
{
    switch (key->algorithm->family) {
    case FAMILY_HMAC:
        return verify_mac(key, message, signature);
    case FAMILY_ECDSA:
        return verify_ecdsa(key, message, signature);
    default:
        return verify_public(key, message, signature);
    }
}

enum signature_result token_keys_verify(const struct token_keys *key_set,
                                        const struct algorithm *algorithm, const char *kid,
                                        struct text message, struct text signature)
{
    enum signature_result result = SIGNATURE_NO_KEY;
    for (size_t i = 0; i < key_set->count; i++) {
        const struct token_key *key = &key_set->keys[i];
        if (key->algorithm != algorithm || (kid && key->kid && strcmp(kid, key->kid) != 0))
            continue;
        if (verify(key, message, signature))
            return SIGNATURE_GOOD;
        ERR_clear_error();
        result = SIGNATURE_BAD;
    }
    return result;
}
