/* base/crypto checks the signature, the issuer and the times. This file reads Mercure's claims. */
#include "worker/api/mercure/token.h"

#include "base/model/topic.h"
#include "base/util/json_load.h"
#include "worker/api/mercure/hub.h"

#include <stdlib.h>

#define MAX_MATCHERS 100
/* What stands for the `exp` of a 0.x token that has none: the end of the year 9999. */
#define NEVER_SECONDS 253402300799

struct reader {
    struct mercure_token *token;
    struct text base;
    size_t matchers;
    struct error *error;
};

static const char *role_name(enum grant_kind role)
{
    return role == GRANT_PUBLISH ? "publish" : "subscribe";
}

static bool is_string(const json_t *value, const char *wanted)
{
    return json_is_string(value) && text_equals(json_string_text(value), text_from(wanted));
}

/* NULL for a member that is missing or null. */
static json_t *optional(const json_t *object, const char *name)
{
    json_t *value = json_object_get(object, name);
    return json_is_null(value) ? NULL : value;
}

static bool refuse(struct reader *reader, const char *cause)
{
    return error_set(reader->error, ERROR_UNAUTHORIZED, "the token %s", cause);
}

/* Takes over the pattern. */
static bool add_grant(struct reader *reader, struct topic_pattern *pattern, json_t *payload)
{
    struct mercure_token *token = reader->token;
    struct mercure_grant *grants =
        reallocarray(token->grants, token->grant_count + 1, sizeof *grants);
    if (!grants) {
        topic_pattern_release(pattern);
        return error_set(reader->error, ERROR_UNAVAILABLE, "out of memory");
    }
    token->grants = grants;
    grants[token->grant_count++] = (struct mercure_grant){pattern, json_incref(payload)};
    return true;
}

/* *out becomes NULL for "*". */
static bool compile(struct reader *reader, enum pattern_syntax syntax, struct text source,
                    struct topic_pattern **out)
{
    struct error cause;
    *out = NULL;
    if (text_equals(source, TEXT("*")) ||
        (*out = topic_pattern_new(syntax, source, reader->base, &cause)))
        return true;
    return error_set(reader->error,
                     cause.code == ERROR_UNAVAILABLE ? ERROR_UNAVAILABLE : ERROR_UNAUTHORIZED,
                     "the token has a grant that %s", cause.message);
}

static bool read_mercure_claim(struct reader *reader, const json_t *payload)
{
    struct mercure_token *token = reader->token;
    const json_t *claim = optional(payload, "https://mercure.rocks/");
    claim = claim ? claim : optional(payload, "mercure");
    const json_t *list = optional(claim, role_name(token->role));
    if ((claim && !json_is_object(claim)) || (list && !json_is_array(list)))
        return refuse(
            reader,
            "has a mercure claim that is not {\"publish\":[SELECTOR],\"subscribe\":[SELECTOR]}");
    token->payload = json_incref(optional(claim, "payload"));
    if (json_array_size(list) == 0)
        token->hint = token->role == GRANT_PUBLISH ? "; its mercure.publish is missing or empty"
                                                   : "; its mercure.subscribe is missing or empty";
    for (size_t i = 0; i < json_array_size(list); i++) {
        struct text selector = json_string_text(json_array_get(list, i));
        struct topic_pattern *pattern;
        if (!selector.bytes)
            return refuse(reader, "has a grant that is not a string");
        /* No topic could match such a selector. */
        if (selector.length == 0 || !text_is_printable(selector))
            continue;
        if (!compile(reader, PATTERN_URI_TEMPLATE, selector, &pattern) ||
            !add_grant(reader, pattern, NULL))
            return false;
    }
    return true;
}

/* A matcher for another role is checked too, since it can make the whole token invalid. */
static bool read_matcher(struct reader *reader, const json_t *matcher, bool has_role,
                         json_t *payload)
{
    const json_t *type = optional(matcher, "match_type");
    struct text source = json_string_text(json_object_get(matcher, "match"));
    if (++reader->matchers > MAX_MATCHERS)
        return refuse(reader, "has more than 100 topic matchers");
    if (source.length == 0 || mercure_text_error(source, MERCURE_1))
        return refuse(reader,
                      "has a topic matcher that is not an object with a printable \"match\"");
    if (type && !is_string(type, "exact") && !is_string(type, "urlpattern"))
        return refuse(reader, "has a match_type that is neither \"exact\" nor \"urlpattern\"");
    struct topic_pattern *pattern;
    if (!compile(reader, is_string(type, "urlpattern") ? PATTERN_URL : PATTERN_EXACT, source,
                 &pattern))
        return false;
    if (has_role)
        return add_grant(reader, pattern, payload);
    topic_pattern_release(pattern);
    return true;
}

static bool read_detail(struct reader *reader, const json_t *detail)
{
    const json_t *actions = json_object_get(detail, "actions"),
                 *topics = json_object_get(detail, "topics");
    if (json_array_size(actions) == 0 || json_array_size(topics) == 0)
        return refuse(
            reader, "has an authorization detail whose actions or topics is not a non-empty array");
    bool has_role = false;
    for (size_t i = 0; i < json_array_size(actions); i++) {
        if (!json_is_string(json_array_get(actions, i)))
            return refuse(reader, "has an action that is not a string");
        has_role |= is_string(json_array_get(actions, i), role_name(reader->token->role));
    }
    for (size_t i = 0; i < json_array_size(topics); i++)
        if (!read_matcher(reader, json_array_get(topics, i), has_role, optional(detail, "payload")))
            return false;
    return true;
}

static bool read_details(struct reader *reader, const json_t *payload,
                         const struct config_issuer *issuer)
{
    const json_t *details = optional(payload, "authorization_details");
    if (!details || !issuer->trust_grants) {
        reader->token->hint =
            details ? "; its authorization_details count only if its issuer has trust_grants"
                    : "; it has no authorization_details";
        return true;
    }
    if (!json_is_array(details))
        return refuse(reader, "has authorization_details that are not an array");
    for (size_t i = 0; i < json_array_size(details); i++) {
        const json_t *detail = json_array_get(details, i);
        if (!json_is_object(detail))
            return refuse(reader, "has an authorization detail that is not an object");
        if (is_string(json_object_get(detail, "type"), MERCURE_DETAIL_TYPE) &&
            !read_detail(reader, detail))
            return false;
    }
    return true;
}

static bool read_version_0(struct reader *reader, const struct token_verifier *verifier,
                           struct text text)
{
    struct mercure_token *token = reader->token;
    bool publishes = token->role == GRANT_PUBLISH;
    const struct jwt_policy policy = {.keys = publishes ? &verifier->mercure_publisher_keys
                                                        : &verifier->mercure_subscriber_keys};
    if (policy.keys->count == 0)
        return error_set(
            reader->error, ERROR_UNAUTHORIZED,
            "the token's typ is not at+jwt, and there are no mercure.%s_keys for a 0.x token",
            publishes ? "publisher" : "subscriber");
    const struct config_issuer *issuer;
    json_t *payload = jwt_verify_payload(&policy, text, &issuer, reader->error);
    if (!payload)
        return false;
    /* These keys vouch only for Mercure's own grants. */
    json_object_del(payload, "sse");
    token->expires = optional(payload, "exp") != NULL;
    if (!token->expires)
        json_object_set_new(payload, "exp", json_integer(NEVER_SECONDS));
    token->claims = claims_from_token(payload, text, NULL, reader->error);
    bool ok = token->claims && read_mercure_claim(reader, payload);
    json_decref(payload);
    return ok;
}

static bool read_version_1(struct reader *reader, const struct token_verifier *verifier,
                           struct text text)
{
    struct mercure_token *token = reader->token;
    const struct jwt_policy policy = {.keys = &(struct token_keys){0},
                                      .issuers = verifier->issuers,
                                      .issuer_count = verifier->config->auth.issuer_count};
    if (policy.issuer_count == 0)
        return refuse(reader, "is a 1.0 token, and there are no auth.issuers to verify it");
    const struct config_issuer *issuer;
    json_t *payload = jwt_verify_payload(&policy, text, &issuer, reader->error);
    token->expires = true;
    token->claims = payload ? claims_from_token(payload, text, issuer, reader->error) : NULL;
    bool ok = token->claims && read_details(reader, payload, issuer);
    json_decref(payload);
    return ok;
}

static const struct mercure_grant *find_grant(const struct mercure_token *token, struct text topic)
{
    struct topic_form space;
    struct text url = TEXT_ABSENT;
    bool has_url = false;
    for (size_t i = 0; i < token->grant_count; i++) {
        const struct topic_pattern *pattern = token->grants[i].pattern;
        bool needs_url = pattern && pattern->syntax == PATTERN_URL;
        if (needs_url && !has_url)
            url = topic_pattern_form(pattern->base, topic, &space);
        has_url |= needs_url;
        if (!pattern || topic_pattern_matches_form(pattern, needs_url ? url : topic))
            return &token->grants[i];
    }
    return NULL;
}

bool mercure_token_grants(const struct mercure_token *token, struct text topic)
{
    return config_texts_cover(token->claims->grants[token->role], topic) ||
           find_grant(token, topic) != NULL;
}

const json_t *mercure_token_payload(const struct mercure_token *token, struct text selector)
{
    const struct mercure_grant *grant =
        token->version == MERCURE_1 ? find_grant(token, selector) : NULL;
    return grant ? grant->payload : token->payload;
}

/* In Mercure, the grant may be for another of the update's topics than the one that is selected. */
static bool allow_granted(const struct read_grants *grants, const struct log_entry *entry,
                          struct text topic)
{
    const struct mercure_token *token = container_of(grants, struct mercure_token, read_grants);
    for (struct text rest = entry->topics; text_split(&rest, '\n', &topic);)
        if (mercure_token_grants(token, topic))
            return true;
    return false;
}

static bool allow_nothing(const struct read_grants *grants, const struct log_entry *entry,
                          struct text topic)
{
    (void)grants, (void)entry, (void)topic;
    return false;
}

struct read_grants *mercure_read_grants(struct mercure_token *token)
{
    static struct read_grants anonymous = {.allow = allow_nothing, .needs_public_mark = true};
    return token ? &token->read_grants : &anonymous;
}

static void free_token(struct read_grants *grants)
{
    struct mercure_token *token = container_of(grants, struct mercure_token, read_grants);
    for (size_t i = 0; i < token->grant_count; i++) {
        topic_pattern_release(token->grants[i].pattern);
        json_decref(token->grants[i].payload);
    }
    json_decref(token->payload);
    free(token->grants);
    free(token->claims);
    free(token);
}

void mercure_token_release(struct mercure_token *token)
{
    read_grants_release(token ? &token->read_grants : NULL);
}

enum mercure_version mercure_token_version(struct text token)
{
    return jwt_has_type(token, TEXT("at+jwt")) ? MERCURE_1 : MERCURE_0;
}

struct mercure_token *mercure_token_verify(const struct token_verifier *verifier, struct text text,
                                           enum grant_kind role, struct text base,
                                           struct error *error)
{
    struct mercure_token *token = malloc(sizeof *token);
    if (!token) {
        error_set(error, ERROR_UNAVAILABLE, "out of memory");
        return NULL;
    }
    *token = (struct mercure_token){
        .read_grants = {allow_granted, free_token, .references = 1, .needs_public_mark = true},
        .version = mercure_token_version(text),
        .role = role,
        .hint = "",
    };
    struct reader reader = {.token = token, .base = base, .error = error};
    if ((token->version == MERCURE_1 ? read_version_1 : read_version_0)(&reader, verifier, text))
        return token;
    free_token(&token->read_grants);
    return NULL;
}
