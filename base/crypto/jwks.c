/* Converts the keys of a JSON Web Key Set to OpenSSL keys. The table `kinds` has a row for each
 * kind of key, which says how to recognise it and how to build it. */
#include "base/crypto/jwks.h"

#include "base/os/logging.h"
#include "base/util/base64url.h"
#include "base/util/json_load.h"

#include <errno.h>
#include <jansson.h>
#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/param_build.h>

/* Where a set comes from, and how it is loaded. Messages start with `kind` and `name`. */
struct source {
    const char *kind, *name;
    bool is_public; /* anyone can fetch it, so shared secrets in it are skipped */
    enum jwks_logging logging;
};

static const char *member(const json_t *key, const char *name)
{
    return json_string_value(json_object_get(key, name));
}

static bool is(const char *value, const char *wanted)
{
    return value && strcmp(value, wanted) == 0;
}

/* Decodes a base64url member into the empty `out`. Padding and the standard base64 alphabet are
 * accepted too, because some providers use them. */
static bool decode_member(const json_t *key, const char *name, struct buffer *out)
{
    return base64url_decode_lenient(out, text_from(member(key, name))) && out->length > 0;
}

static BIGNUM *decode_number(const json_t *key, const char *name)
{
    struct buffer bytes = {0};
    BIGNUM *number = NULL;
    if (decode_member(key, name, &bytes))
        number = BN_bin2bn((const uint8_t *)bytes.bytes, (int)bytes.length, NULL);
    buffer_free(&bytes);
    return number;
}

static EVP_PKEY *from_parameters(const char *type, OSSL_PARAM *parameters)
{
    EVP_PKEY *key = NULL;
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(NULL, type, NULL);
    if (context && EVP_PKEY_fromdata_init(context) == 1)
        EVP_PKEY_fromdata(context, &key, EVP_PKEY_PUBLIC_KEY, parameters);
    EVP_PKEY_CTX_free(context);
    return key;
}

static EVP_PKEY *build_rsa(const json_t *key, const struct algorithm *algorithm)
{
    (void)algorithm;
    BIGNUM *modulus = decode_number(key, "n");
    BIGNUM *exponent = decode_number(key, "e");
    OSSL_PARAM_BLD *builder = OSSL_PARAM_BLD_new();
    OSSL_PARAM *parameters = NULL;
    if (modulus && exponent && builder &&
        OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_N, modulus) &&
        OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_E, exponent))
        parameters = OSSL_PARAM_BLD_to_param(builder);
    EVP_PKEY *built = parameters ? from_parameters("RSA", parameters) : NULL;
    OSSL_PARAM_free(parameters);
    OSSL_PARAM_BLD_free(builder);
    BN_free(modulus);
    BN_free(exponent);
    return built;
}

/* Decodes a coordinate as a number, because some libraries drop its leading zeros and some add
 * one. */
static bool decode_coordinate(const json_t *key, const char *name, uint8_t *out, size_t size)
{
    BIGNUM *number = decode_number(key, name);
    bool fits = number && BN_bn2binpad(number, out, (int)size) > 0;
    BN_free(number);
    return fits;
}

static EVP_PKEY *build_ecdsa(const json_t *key, const struct algorithm *algorithm)
{
    size_t size = algorithm->number_bytes;
    uint8_t point[1 + 2 * ECDSA_MAX_NUMBER_BYTES] = {0x04}; /* 0x04 marks an uncompressed point */
    if (!decode_coordinate(key, "x", point + 1, size) ||
        !decode_coordinate(key, "y", point + 1 + size, size))
        return NULL;
    OSSL_PARAM parameters[] = {
        OSSL_PARAM_construct_utf8_string(OSSL_PKEY_PARAM_GROUP_NAME, (char *)algorithm->curve, 0),
        OSSL_PARAM_construct_octet_string(OSSL_PKEY_PARAM_PUB_KEY, point, 1 + 2 * size),
        OSSL_PARAM_END,
    };
    return from_parameters("EC", parameters);
}

static EVP_PKEY *build_edwards(const json_t *key, const struct algorithm *algorithm)
{
    (void)algorithm;
    struct buffer point = {0};
    EVP_PKEY *built = NULL;
    if (decode_member(key, "x", &point))
        built = EVP_PKEY_new_raw_public_key_ex(NULL, member(key, "crv"), NULL,
                                               (const uint8_t *)point.bytes, point.length);
    buffer_free(&point);
    return built;
}

static const struct key_kind {
    const char *type;
    const char *curve;     /* NULL if the type has no curve */
    const char *algorithm; /* used if the key has no "alg" */
    /* NULL for a secret. It is given the algorithm above. */
    EVP_PKEY *(*build)(const json_t *, const struct algorithm *);
    const char *error_text;
} kinds[] = {
    {"RSA", NULL, "RS256", build_rsa, "needs n and e in base64url"},
    {"EC", "P-256", "ES256", build_ecdsa, "needs x and y in base64url, a point on its curve"},
    {"EC", "P-384", "ES384", build_ecdsa, "needs x and y in base64url, a point on its curve"},
    {"EC", "P-521", "ES512", build_ecdsa, "needs x and y in base64url, a point on its curve"},
    {"OKP", "Ed25519", "EdDSA", build_edwards, "needs x in base64url, of 32 bytes"},
    {"OKP", "Ed448", "EdDSA", build_edwards, "needs x in base64url, of 57 bytes"},
    {"oct", NULL, "HS256", NULL, "needs k in base64url"},
};

static const struct key_kind *find_kind(const json_t *key)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (is(member(key, "kty"), kinds[i].type) &&
            (!kinds[i].curve || is(member(key, "crv"), kinds[i].curve)))
            return &kinds[i];
    return NULL;
}

static bool is_for_verifying(const json_t *key)
{
    const char *use = member(key, "use");
    if (use && !is(use, "sig"))
        return false;
    const json_t *operations = json_object_get(key, "key_ops");
    for (size_t i = 0; i < json_array_size(operations); i++)
        if (is(json_string_value(json_array_get(operations, i)), "verify"))
            return true;
    return json_array_size(operations) == 0;
}

static const char *add_public(struct token_keys *key_set, const json_t *key,
                              const struct key_kind *kind, const struct algorithm *algorithm)
{
    EVP_PKEY *built = kind->build(key, token_algorithm_find(kind->algorithm));
    if (!built)
        return kind->error_text;
    const char *error_text =
        algorithm->family == FAMILY_RSA && !member(key, "alg")
            ? token_keys_add_any_rsa(key_set, member(key, "kid"), built)
            : token_keys_add_public(key_set, algorithm, member(key, "kid"), built);
    EVP_PKEY_free(built);
    return error_text;
}

static const char *add_secret(struct token_keys *key_set, const json_t *key,
                              const struct key_kind *kind, const struct algorithm *algorithm)
{
    struct buffer secret = {0};
    const char *error_text =
        decode_member(key, "k", &secret)
            ? token_keys_add_secret(key_set, algorithm, member(key, "kid"), buffer_text(&secret))
            : kind->error_text;
    buffer_free(&secret);
    return error_text;
}

/* Returns NULL if the key was added, or else why it was not. */
static const char *add_key(struct token_keys *key_set, const json_t *key,
                           const struct source *source)
{
    if (!member(key, "kty"))
        return "is not an object with a kty";
    const struct key_kind *kind = find_kind(key);
    if (!kind)
        return "has a kty or a crv that is not supported";
    if (!kind->build && source->is_public)
        return "is a shared secret, which a published set cannot keep";
    const char *named = member(key, "alg");
    const struct algorithm *algorithm = token_algorithm_find(named ? named : kind->algorithm);
    if (!algorithm)
        return "has an alg that is not supported";
    const char *error_text = kind->build ? add_public(key_set, key, kind, algorithm)
                                         : add_secret(key_set, key, kind, algorithm);
    ERR_clear_error();
    return error_text;
}

static void log_skipped(const struct source *source, size_t index, const json_t *key,
                        const char *cause)
{
    const char *kid = member(key, "kid");
    logging_write(is_for_verifying(key) ? LEVEL_WARNING : LEVEL_INFO,
                  "%s %s: skipping keys[%zu] (kid %.100s), which %s", source->kind, source->name,
                  index, kid ? kid : "not given", cause);
}

static bool add_set(struct token_keys *key_set, const json_t *set, const struct source *source,
                    struct error *error)
{
    const json_t *keys = json_object_get(set, "keys");
    if (!json_is_array(keys))
        return error_set(error, ERROR_BAD_CONFIG, "%s %s is not a key set; write {\"keys\":[...]}",
                         source->kind, source->name);
    size_t before = key_set->count;
    const char *first_cause = "is missing";
    for (size_t i = 0; i < json_array_size(keys); i++) {
        const json_t *key = json_array_get(keys, i);
        errno = 0;
        const char *cause = is_for_verifying(key) ? add_key(key_set, key, source)
                                                  : "is not for verifying signatures";
        /* A key may be valid although memory ran out or the set is full, so do not skip it. */
        if (cause && (errno == ENOMEM || errno == ENOSPC))
            return error_set(error, ERROR_BAD_CONFIG, "%s %s: keys[%zu] %s", source->kind,
                             source->name, i,
                             errno == ENOMEM ? "cannot be loaded: out of memory" : cause);
        if (cause && source->logging == JWKS_LOG_SKIPPED_KEYS)
            log_skipped(source, i, key, cause);
        if (cause && i == 0)
            first_cause = cause;
    }
    return key_set->count > before ||
           error_set(error, ERROR_BAD_CONFIG,
                     "%s %s has no signing key that can be used; keys[0] %s", source->kind,
                     source->name, first_cause);
}

static bool load(struct token_keys *key_set, struct text json, const struct source *source,
                 struct error *error)
{
    json_error_t json_error;
    json_t *set =
        json_load_text(json, JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, &json_error);
    /* Do not use jansson's message: it quotes the input, which may be a secret. */
    if (!set)
        return error_set(error, ERROR_BAD_CONFIG, "%s %s is not valid JSON at line %d, column %d",
                         source->kind, source->name, json_error.line, json_error.column);
    bool loaded = add_set(key_set, set, source, error);
    json_decref(set);
    return loaded;
}

bool jwks_load(struct token_keys *key_set, const struct config_file *file,
               enum jwks_logging logging, struct error *error)
{
    const struct source source = {"auth.jwks_file:", file->path, false, logging};
    return load(key_set, file->content, &source, error);
}

bool jwks_load_fetched(struct token_keys *key_set, const char *issuer, struct text json,
                       enum jwks_logging logging, struct error *error)
{
    const struct source source = {"the key set of", issuer, true, logging};
    return load(key_set, json, &source, error);
}
