/* The table of algorithms, from RFC 7518 and RFC 8037. "Ed25519" and "Ed448" are the newer names of
 * EdDSA on one curve. */
#include "base/crypto/token_algorithm.h"

#include "base/util/text.h"

#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/evp.h>
#include <openssl/rsa.h>

#define RSA_MIN_BITS 2048

#define SHA(bits) .digest = "SHA" #bits, .digest_bytes = (bits) / 8
#define NOT_RSA "is not an RSA key, which this algorithm needs"
#define CURVE(name) \
    .curve = (name), .wrong_key = "is not a key on " name ", which this algorithm needs"

/* For each kind of key, the usual algorithm comes first. */
static const struct algorithm algorithms[] = {
    {"HS256", FAMILY_HMAC, SHA(256)},
    {"HS384", FAMILY_HMAC, SHA(384)},
    {"HS512", FAMILY_HMAC, SHA(512)},
    {"RS256", FAMILY_RSA, SHA(256), .wrong_key = NOT_RSA},
    {"RS384", FAMILY_RSA, SHA(384), .wrong_key = NOT_RSA},
    {"RS512", FAMILY_RSA, SHA(512), .wrong_key = NOT_RSA},
    {"PS256", FAMILY_RSA, SHA(256), .uses_pss = true, .wrong_key = NOT_RSA},
    {"PS384", FAMILY_RSA, SHA(384), .uses_pss = true, .wrong_key = NOT_RSA},
    {"PS512", FAMILY_RSA, SHA(512), .uses_pss = true, .wrong_key = NOT_RSA},
    {"ES256", FAMILY_ECDSA, SHA(256), CURVE("P-256"), .number_bytes = 32},
    {"ES384", FAMILY_ECDSA, SHA(384), CURVE("P-384"), .number_bytes = 48},
    {"ES512", FAMILY_ECDSA, SHA(512), CURVE("P-521"), .number_bytes = ECDSA_MAX_NUMBER_BYTES},
    {"EdDSA", FAMILY_EDDSA, .wrong_key = "is not an Ed25519 or Ed448 key, which EdDSA needs"},
    {"Ed25519", FAMILY_EDDSA, CURVE("Ed25519")},
    {"Ed448", FAMILY_EDDSA, CURVE("Ed448")},
};

const struct algorithm *token_algorithm_find(const char *name)
{
    for (size_t i = 0; name && i < COUNT_OF(algorithms); i++)
        if (strcmp(name, algorithms[i].name) == 0)
            return &algorithms[i];
    return NULL;
}

const struct algorithm *token_algorithm_for_key(const EVP_PKEY *key)
{
    for (size_t i = 0; i < COUNT_OF(algorithms); i++)
        if (token_algorithm_takes(&algorithms[i], key))
            return &algorithms[i];
    return NULL;
}

static bool is_on_curve(const EVP_PKEY *key, const char *curve)
{
    char group[32];
    return EVP_PKEY_is_a(key, "EC") && EVP_PKEY_get_group_name(key, group, sizeof group, NULL) &&
           OBJ_sn2nid(group) == EC_curve_nist2nid(curve);
}

bool token_algorithm_takes(const struct algorithm *algorithm, const EVP_PKEY *key)
{
    switch (algorithm->family) {
    case FAMILY_RSA:
        return EVP_PKEY_is_a(key, "RSA") || (algorithm->uses_pss && EVP_PKEY_is_a(key, "RSA-PSS"));
    case FAMILY_ECDSA:
        return is_on_curve(key, algorithm->curve);
    case FAMILY_EDDSA:
        return algorithm->curve ? EVP_PKEY_is_a(key, algorithm->curve)
                                : EVP_PKEY_is_a(key, "ED25519") || EVP_PKEY_is_a(key, "ED448");
    default:
        return false;
    }
}

static const char *rsa_weakness(const EVP_PKEY *key)
{
    if (EVP_PKEY_get_bits(key) < RSA_MIN_BITS)
        return "is too weak: an RSA key needs at least 2048 bits";
    BIGNUM *exponent = NULL;
    bool valid = EVP_PKEY_get_bn_param(key, OSSL_PKEY_PARAM_RSA_E, &exponent) &&
                 BN_is_odd(exponent) && !BN_is_one(exponent);
    BN_free(exponent);
    return valid ? NULL : "is too weak: its RSA exponent must be odd and above 1";
}

const char *token_algorithm_key_error(const struct algorithm *algorithm, const EVP_PKEY *key)
{
    if (algorithm->family == FAMILY_HMAC)
        return "is a public key, but this algorithm takes a secret";
    if (!token_algorithm_takes(algorithm, key))
        return algorithm->wrong_key;
    return algorithm->family == FAMILY_RSA ? rsa_weakness(key) : NULL;
}

bool token_algorithm_set_padding(const struct algorithm *algorithm, EVP_PKEY_CTX *context)
{
    return !algorithm->uses_pss ||
           (EVP_PKEY_CTX_set_rsa_padding(context, RSA_PKCS1_PSS_PADDING) > 0 &&
            EVP_PKEY_CTX_set_rsa_pss_saltlen(context, RSA_PSS_SALTLEN_DIGEST) > 0);
}
