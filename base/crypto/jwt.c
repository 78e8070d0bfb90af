/* Verifies a JWT. With auth.issuers, the claims have to be parsed before the signature is checked,
 * because `iss` chooses the keys. Otherwise only the header is parsed before that. */
#include "base/crypto/jwt.h"

#include "base/util/base64url.h"
#include "base/util/json_load.h"

/* The limit on the encoded header. It leaves room for a certificate chain, which some issuers
 * add. */
#define MAX_HEADER_BYTES 8192
#define MAX_QUOTED_BYTES 120

/* A token as it is being read. Release it with free_token. */
struct token {
    struct text header_part, payload_part, signature_part;
    json_t *header, *payload; /* NULL unless parsed, and an object */
    const struct algorithm *algorithm;
    const char *kid;                 /* may be NULL */
    const struct jwt_issuer *issuer; /* NULL if `iss` is none of the policy's issuers */
};

static void free_token(struct token *token)
{
    json_decref(token->header);
    json_decref(token->payload);
}

static bool refuse(struct error *error, const char *error_text)
{
    return error_set(error, ERROR_UNAUTHORIZED, "the token %s", error_text);
}

/* What a message shows for a value that the client chose. */
static const char *quotable(const json_t *value)
{
    if (!value || json_is_null(value))
        return "(missing)";
    struct text text = json_string_text(value);
    return json_is_string(value) && text.length <= MAX_QUOTED_BYTES && text_is_printable(text)
               ? text.bytes
               : "(not shown)";
}

static bool is_string(const json_t *value, const char *wanted)
{
    return json_is_string(value) && text_equals(json_string_text(value), text_from(wanted));
}

static bool read_header(struct text text, struct token *token, struct error *error)
{
    if (text.length > JWT_MAX_BYTES)
        return refuse(error, "is longer than 64 KiB");
    if (!text_split(&text, '.', &token->header_part) ||
        !text_split(&text, '.', &token->payload_part) ||
        !text_split(&text, '.', &token->signature_part) || text.bytes)
        return refuse(error, "is not a signed JWT, which has three parts");
    if (token->header_part.length > MAX_HEADER_BYTES)
        return refuse(error, "has too long a header");
    /* The header's strings are used as C strings, so only the claims may hold a NUL. */
    struct buffer json = {0};
    if (base64url_decode(&json, token->header_part))
        token->header = json_load_text(buffer_text(&json),
                                       JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, NULL);
    buffer_free(&json);
    return json_is_object(token->header) ||
           refuse(error, "has a header that is not a JSON object in base64url");
}

static bool check_header(struct token *token, struct error *error)
{
    token->algorithm =
        token_algorithm_find(json_string_value(json_object_get(token->header, "alg")));
    if (!token->algorithm)
        return refuse(error, "must be signed with " TOKEN_ALGORITHM_NAMES);
    if (json_object_get(token->header, "crit"))
        return refuse(error, "asks in crit for an extension that is not supported");
    const json_t *kid = json_object_get(token->header, "kid");
    token->kid = json_string_value(kid);
    return token->kid || !kid || json_is_null(kid) ||
           refuse(error, "has a kid that is not a string");
}

static bool read_payload(struct token *token, struct error *error)
{
    struct buffer json = {0};
    if (!token->payload && base64url_decode(&json, token->payload_part))
        token->payload = claims_parse_json(buffer_text(&json));
    buffer_free(&json);
    return token->payload || refuse(error, "has claims that are not a JSON object in base64url");
}

/* Reads as much of the token as is needed to choose its keys. */
static bool read_token(const struct jwt_policy *policy, struct text text, struct token *token,
                       struct error *error)
{
    if (!read_header(text, token, error) || !check_header(token, error) ||
        (policy->issuer_count > 0 && !read_payload(token, error)))
        return false;
    for (size_t i = 0; i < policy->issuer_count; i++)
        if (is_string(json_object_get(token->payload, "iss"), policy->issuers[i].config->issuer))
            token->issuer = &policy->issuers[i];
    return true;
}

/* Puts the token's `iss` beside the configured ones, after `cause` if there is one. */
static bool refuse_issuer(const struct jwt_policy *policy, const struct token *token,
                          const char *cause, struct error *error)
{
    struct buffer expected = {0};
    for (size_t i = 0; i < policy->issuer_count; i++)
        buffer_printf(&expected, "%s\"%s\"", i > 0 ? ", " : "", policy->issuers[i].config->issuer);
    error_set(error, ERROR_UNAUTHORIZED, "%s%sthe token's iss is \"%s\", but auth.issuers has %.*s",
              cause, *cause ? "; " : "", quotable(json_object_get(token->payload, "iss")),
              TEXT_FORMAT(buffer_text(&expected)));
    buffer_free(&expected);
    return false;
}

static bool refuse_key(const struct token *token, struct error *error)
{
    const char *kid = quotable(json_object_get(token->header, "kid"));
    const char *alg = token->algorithm->name;
    if (!token->issuer)
        return error_set(error, ERROR_UNAUTHORIZED,
                         "the token has an alg or a kid that no configured key has: %s and \"%s\"",
                         alg, kid);
    const struct config_issuer *issuer = token->issuer->config;
    if (config_issuer_fetches_keys(issuer) && token->algorithm->family == FAMILY_HMAC)
        return error_set(error, ERROR_UNAUTHORIZED,
                         "the token is signed with %s, and a key set cannot hold that secret; give "
                         "the issuer %s \"keys\"",
                         alg, issuer->issuer);
    if (token->issuer->keys.count == 0)
        return error_set(error, ERROR_UNAVAILABLE,
                         "the keys of %s could not be fetched yet; the broker's health says why",
                         issuer->issuer);
    return error_set(error, ERROR_UNAUTHORIZED,
                     "the token's kid \"%s\" is unknown: the broker has no such %s key of %s%s",
                     kid, alg, issuer->issuer,
                     config_issuer_fetches_keys(issuer)
                         ? "; if the key is new, try again in ten seconds, and then check health"
                         : "");
}

static bool check_signature(const struct jwt_policy *policy, const struct token *token,
                            struct error *error)
{
    const struct token_keys *keys = token->issuer ? &token->issuer->keys : policy->keys;
    struct text message = {token->header_part.bytes,
                           token->header_part.length + 1 + token->payload_part.length};
    struct buffer signature = {0};
    enum signature_result result = SIGNATURE_BAD;
    if (base64url_decode(&signature, token->signature_part))
        result =
            token_keys_verify(keys, token->algorithm, token->kid, message, buffer_text(&signature));
    buffer_free(&signature);
    if (result == SIGNATURE_GOOD)
        return true;

    struct error cause;
    if (result == SIGNATURE_NO_KEY)
        refuse_key(token, &cause);
    else
        refuse(&cause, "has a wrong signature");
    if (!token->issuer && policy->issuer_count > 0)
        return refuse_issuer(policy, token, keys->count > 0 ? cause.message : "", error);
    *error = cause;
    return false;
}

static bool names_audience(const json_t *claim, const char *audience)
{
    for (size_t i = 0; i < json_array_size(claim); i++)
        if (is_string(json_array_get(claim, i), audience))
            return true;
    return is_string(claim, audience);
}

static bool check_issuer_and_audience(const struct jwt_policy *policy, const struct token *token,
                                      struct error *error)
{
    const json_t *iss = json_object_get(token->payload, "iss");
    if (!token->issuer && policy->issuer && !is_string(iss, policy->issuer))
        return error_set(error, ERROR_UNAUTHORIZED,
                         "the token has an iss that is not auth.issuer: \"%s\" instead of \"%s\"",
                         quotable(iss), policy->issuer);
    const json_t *aud = json_object_get(token->payload, "aud");
    const char *audience = token->issuer ? token->issuer->config->audience : policy->audience;
    return !audience || names_audience(aud, audience) ||
           error_set(error, ERROR_UNAUTHORIZED,
                     "the token has no aud that is %s: \"%s\"%s instead of \"%s\"",
                     token->issuer ? "its issuer's audience" : "auth.audience",
                     quotable(json_is_array(aud) ? json_array_get(aud, 0) : aud),
                     json_array_size(aud) > 1 ? " and others" : "", audience);
}

json_t *jwt_verify_payload(const struct jwt_policy *policy, struct text text,
                           const struct config_issuer **issuer, struct error *error)
{
    struct token token = {0};
    json_t *payload = NULL;
    if (read_token(policy, text, &token, error) && check_signature(policy, &token, error) &&
        read_payload(&token, error) && check_issuer_and_audience(policy, &token, error))
        payload = json_incref(token.payload);
    *issuer = token.issuer ? token.issuer->config : NULL;
    free_token(&token);
    return payload;
}

struct claims *jwt_verify(const struct jwt_policy *policy, struct text text, struct error *error)
{
    const struct config_issuer *issuer;
    json_t *payload = jwt_verify_payload(policy, text, &issuer, error);
    struct claims *claims = payload ? claims_from_token(payload, text, issuer, error) : NULL;
    json_decref(payload);
    return claims;
}

bool jwt_has_type(struct text text, struct text type)
{
    struct token token = {0};
    struct error ignored;
    struct text typ = TEXT_ABSENT, prefix = TEXT("application/");
    if (read_header(text, &token, &ignored))
        typ = json_string_text(json_object_get(token.header, "typ"));
    if (typ.length > prefix.length &&
        text_equals_folded((struct text){typ.bytes, prefix.length}, prefix))
        typ = text_skip(typ, prefix.length);
    bool has_type = text_equals_folded(typ, type);
    free_token(&token);
    return has_type;
}

const struct config_issuer *jwt_find_issuer_lacking_key(const struct jwt_policy *policy,
                                                        struct text text)
{
    struct token token = {0};
    struct error ignored;
    bool lacks_key = read_token(policy, text, &token, &ignored) && token.issuer &&
                     config_issuer_fetches_keys(token.issuer->config) &&
                     token.algorithm->family != FAMILY_HMAC &&
                     !token_keys_include(&token.issuer->keys, token.algorithm, token.kid);
    free_token(&token);
    return lacks_key ? token.issuer->config : NULL;
}

bool jwt_is_token(struct text text)
{
    struct token token = {0};
    struct error ignored;
    bool is_token = read_header(text, &token, &ignored);
    free_token(&token);
    return is_token;
}
