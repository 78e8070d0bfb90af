/* Verifies a JWT. The signature is checked before the claims are parsed, so the only untrusted
 * input that reaches the JSON parser is the header, whose size is limited. */
#include "base/crypto/jwt.h"

#include "base/model/topic.h"
#include "base/util/base64url.h"
#include "base/util/json_load.h"

#include <jansson.h>
#include <stdlib.h>

/* The limit on the encoded header. It leaves room for a certificate chain, which some issuers
 * add. */
#define MAX_HEADER_BYTES 8192
/* The end of the year 9999. Later times are clamped to it, so that adding to them cannot
 * overflow. */
#define LATEST_SECONDS 253402300799.0

static const char *const grant_names[GRANT_KIND_COUNT] = {"subscribe", "publish", "admin"};

struct parts {
    struct text header, payload, signature;
};

static bool refuse(struct error *error, const char *error_text)
{
    return error_set(error, ERROR_UNAUTHORIZED, "the token %s", error_text);
}

static bool split(struct text token, struct parts *parts, struct error *error)
{
    if (token.length > JWT_MAX_BYTES)
        return refuse(error, "is longer than 64 KiB");
    if (!text_split(&token, '.', &parts->header) || !text_split(&token, '.', &parts->payload) ||
        !text_split(&token, '.', &parts->signature) || token.bytes)
        return refuse(error, "is not a signed JWT, which has three parts");
    return parts->header.length <= MAX_HEADER_BYTES || refuse(error, "has too long a header");
}

/* Decodes one base64url part of a token. Returns NULL unless it is a JSON object. */
static json_t *decode_object(struct text part, size_t json_flags)
{
    struct buffer json = {0};
    json_t *value = NULL;
    /* Decode integers as reals, so that one beyond 64 bits in an unrelated claim is not an
     * error. */
    if (base64url_decode(&json, part))
        value = json_load_text(buffer_text(&json),
                               json_flags | JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, NULL);
    buffer_free(&json);
    if (json_is_object(value))
        return value;
    json_decref(value);
    return NULL;
}

static struct text string_text(const json_t *string)
{
    return (struct text){json_string_value(string), json_string_length(string)};
}

/* Returns NULL for a member that is missing or null. Some libraries write null for an unset
 * claim. */
static const json_t *optional(const json_t *object, const char *name)
{
    const json_t *value = json_object_get(object, name);
    return json_is_null(value) ? NULL : value;
}

static bool check_signature(const struct token_keys *keys, const json_t *header,
                            const struct parts *parts, struct error *error)
{
    if (!header)
        return refuse(error, "has a header that is not a JSON object in base64url");
    const struct algorithm *algorithm =
        token_algorithm_find(json_string_value(json_object_get(header, "alg")));
    if (!algorithm)
        return refuse(error, "must be signed with " TOKEN_ALGORITHM_NAMES);
    if (json_object_get(header, "crit"))
        return refuse(error, "asks in crit for an extension that is not supported");
    const json_t *kid = optional(header, "kid");
    if (kid && !json_is_string(kid))
        return refuse(error, "has a kid that is not a string");

    struct text message = {parts->header.bytes, parts->header.length + 1 + parts->payload.length};
    struct buffer signature = {0};
    enum signature_result result = SIGNATURE_BAD;
    if (base64url_decode(&signature, parts->signature))
        result = token_keys_verify(keys, algorithm, json_string_value(kid), message,
                                   buffer_text(&signature));
    buffer_free(&signature);
    if (result == SIGNATURE_NO_KEY)
        return refuse(error, "has an alg or a kid that no configured key has");
    return result == SIGNATURE_GOOD || refuse(error, "has a wrong signature");
}

static bool is_string(const json_t *value, const char *wanted)
{
    return json_is_string(value) && text_equals(string_text(value), text_from(wanted));
}

static bool names_audience(const json_t *claim, const char *audience)
{
    for (size_t i = 0; i < json_array_size(claim); i++)
        if (is_string(json_array_get(claim, i), audience))
            return true;
    return is_string(claim, audience);
}

static bool check_issuer_audience_subject(const struct jwt_policy *policy, const json_t *payload,
                                          struct error *error)
{
    if (!payload)
        return refuse(error, "has claims that are not a JSON object in base64url");
    if (policy->issuer && !is_string(json_object_get(payload, "iss"), policy->issuer))
        return refuse(error, "has an iss that is not auth.issuer");
    if (policy->audience && !names_audience(json_object_get(payload, "aud"), policy->audience))
        return refuse(error, "has no aud that is auth.audience");
    const json_t *subject = optional(payload, "sub");
    if (subject && !json_is_string(subject))
        return refuse(error, "has a sub that is not a string");
    return json_string_length(subject) <= SUBJECT_MAX_BYTES ||
           refuse(error, "has a sub longer than 1,024 bytes");
}

static bool check_times(const json_t *payload, struct error *error)
{
    static const char *const names[] = {"exp", "nbf", "iat"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const json_t *time = optional(payload, names[i]);
        if (time && !json_is_number(time))
            return error_set(error, ERROR_UNAUTHORIZED, "the token's %s is not a number of seconds",
                             names[i]);
    }
    return optional(payload, "exp") || refuse(error, "has no exp, which is required");
}

static bool check_grants(const json_t *payload, struct error *error)
{
    const json_t *grants = optional(payload, "sse");
    bool valid = !grants || json_is_object(grants);
    /* A malformed sse.admin only grants nothing. Release 1.0.0 ignored that member, so a token may
     * use it for something else. */
    for (size_t kind = 0; kind < GRANT_ADMIN; kind++) {
        const json_t *list = optional(grants, grant_names[kind]);
        valid &= !list || json_is_array(list);
        for (size_t i = 0; i < json_array_size(list); i++)
            valid &= json_is_string(json_array_get(list, i));
    }
    return valid || refuse(error, "has an sse claim that is not "
                                  "{\"subscribe\":[SELECTOR],\"publish\":[SELECTOR]}");
}

/* Returns a time claim in microseconds, or 0 if it is absent. */
static uint64_t time_us(const json_t *payload, const char *name)
{
    double seconds = json_number_value(json_object_get(payload, name));
    if (seconds <= 0)
        return 0;
    return (uint64_t)((seconds < LATEST_SECONDS ? seconds : LATEST_SECONDS) * 1000000);
}

/* Copies the text to *space, and advances *space past it. An empty text becomes absent. */
static struct text copy_text(char **space, struct text text)
{
    if (text.length == 0)
        return TEXT_ABSENT;
    struct text copy = text_copy(*space, text);
    *space += text.length;
    return copy;
}

static struct claims *copy_claims(const json_t *payload, struct text token)
{
    const json_t *lists[GRANT_KIND_COUNT];
    size_t count = 0;
    for (size_t kind = 0; kind < GRANT_KIND_COUNT; kind++) {
        lists[kind] = json_object_get(json_object_get(payload, "sse"), grant_names[kind]);
        count += json_array_size(lists[kind]);
    }
    /* Allow the token's length twice: once for its copy, and once for the strings decoded from it,
     * which together are shorter than the token. */
    struct claims *claims = malloc(sizeof *claims + count * sizeof(struct text) + 2 * token.length);
    if (!claims)
        return NULL;
    char *space = (char *)(claims->selectors + count);
    claims->token = copy_text(&space, token);
    claims->subject = copy_text(&space, string_text(json_object_get(payload, "sub")));
    claims->expires_ms = time_us(payload, "exp") / 1000;
    claims->not_before_ms = time_us(payload, "nbf") / 1000;
    claims->issued_us = time_us(payload, "iat");

    struct text *next = claims->selectors;
    for (size_t kind = 0; kind < GRANT_KIND_COUNT; kind++) {
        const struct text *first = next;
        for (size_t i = 0; i < json_array_size(lists[kind]); i++) {
            struct text selector = string_text(json_array_get(lists[kind], i));
            if (!selector_error(selector))
                *next++ = copy_text(&space, selector);
        }
        claims->grants[kind] = (struct config_texts){first, (size_t)(next - first)};
    }
    return claims;
}

struct claims *jwt_verify(const struct jwt_policy *policy, struct text token, struct error *error)
{
    struct parts parts = {0};
    if (!split(token, &parts, error))
        return NULL;
    /* The header's strings are used as C strings, so only the claims may hold a NUL. */
    json_t *header = decode_object(parts.header, 0);
    bool signature_ok = check_signature(policy->keys, header, &parts, error);
    json_decref(header);
    if (!signature_ok)
        return NULL;

    json_t *payload = decode_object(parts.payload, JSON_ALLOW_NUL);
    struct claims *claims = NULL;
    if (check_issuer_audience_subject(policy, payload, error) && check_times(payload, error) &&
        check_grants(payload, error)) {
        claims = copy_claims(payload, token);
        if (!claims)
            error_set(error, ERROR_UNAVAILABLE, "out of memory");
    }
    json_decref(payload);
    return claims;
}
