/* The claims are collected in a draft, whose parts can grow, and then packed into one allocation.
 */
#include "base/crypto/claims.h"

#include "base/model/claim_template.h"
#include "base/model/topic.h"
#include "base/util/json_load.h"

#include <stdlib.h>

/* The end of the year 9999. Later times are clamped to it, so that adding to them cannot
 * overflow. */
#define LATEST_SECONDS 253402300799.0
/* Another template's problem is not added to a hint that is this long. */
#define MAX_HINT_BYTES 150

static const char *const grant_names[GRANT_KIND_COUNT] = {"subscribe", "publish", "admin"};

struct draft {
    struct buffer subject, info;
    struct buffer grants[GRANT_KIND_COUNT]; /* valid selectors, each followed by an LF */
    struct buffer hints[GRANT_KIND_COUNT];
};

static void free_draft(struct draft *draft)
{
    buffer_free(&draft->subject);
    buffer_free(&draft->info);
    for (size_t kind = 0; kind < GRANT_KIND_COUNT; kind++) {
        buffer_free(&draft->grants[kind]);
        buffer_free(&draft->hints[kind]);
    }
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

static struct claims *pack(const struct draft *draft, struct text token, struct error *error)
{
    size_t count = 0, bytes = token.length + draft->subject.length + draft->info.length;
    bool failed = draft->subject.failed || draft->info.failed;
    for (size_t kind = 0; kind < GRANT_KIND_COUNT; kind++) {
        for (size_t i = 0; i < draft->grants[kind].length; i++)
            count += draft->grants[kind].bytes[i] == '\n';
        bytes += draft->grants[kind].length + draft->hints[kind].length;
        failed |= draft->grants[kind].failed;
    }
    struct claims *claims =
        failed ? NULL : calloc(1, sizeof *claims + count * sizeof(struct text) + bytes);
    if (!claims) {
        error_set(error, ERROR_UNAVAILABLE, "out of memory");
        return NULL;
    }
    char *space = (char *)(claims->selectors + count);
    claims->token = copy_text(&space, token);
    claims->subject = copy_text(&space, buffer_text(&draft->subject));
    claims->info = copy_text(&space, buffer_text(&draft->info));
    struct text *next = claims->selectors;
    for (size_t kind = 0; kind < GRANT_KIND_COUNT; kind++) {
        const struct text *first = next;
        struct text rest = buffer_text(&draft->grants[kind]);
        for (struct text selector; rest.length > 0 && text_split(&rest, '\n', &selector);)
            *next++ = copy_text(&space, selector);
        claims->grants[kind] = (struct config_texts){first, (size_t)(next - first)};
        claims->hints[kind] = copy_text(&space, buffer_text(&draft->hints[kind]));
    }
    return claims;
}

json_t *claims_parse_json(struct text json)
{
    const size_t flags = JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL;
    json_error_t failure;
    json_t *value = json_load_text(json, flags, &failure);
    /* An integer beyond 64 bits in an unrelated claim must not be an error. Every integer then
     * becomes a real, which may be inexact and so fills no template. */
    if (!value && json_error_code(&failure) == json_error_numeric_overflow)
        value = json_load_text(json, flags | JSON_DECODE_INT_AS_REAL, NULL);
    if (json_is_object(value))
        return value;
    json_decref(value);
    return NULL;
}

/* Returns NULL for a member that is missing or null. Some libraries write null for an unset
 * claim. */
static const json_t *optional(const json_t *object, const char *name)
{
    const json_t *value = json_object_get(object, name);
    return json_is_null(value) ? NULL : value;
}

static bool is_list_of_strings(const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!json_is_string(json_array_get(list, i)))
            return false;
    return json_is_array(list);
}

static void add_selectors(struct buffer *grants, const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        struct text selector = json_string_text(json_array_get(list, i));
        if (!selector_error(selector))
            buffer_printf(grants, "%.*s\n", TEXT_FORMAT(selector));
    }
}

static void add_info(struct draft *draft, const json_t *info)
{
    /* With more digits, 19.99 would be written as 19.989999999999998. */
    char *json =
        info ? json_dumps(info, JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15)) : NULL;
    buffer_append_text(&draft->info, text_from(json));
    draft->info.failed |= info && !json;
    free(json);
}

/* Returns NULL, or what is wrong with `sub`. It may be missing or empty. */
static const char *add_sub(struct draft *draft, const json_t *object, bool takes_integer)
{
    const json_t *sub = optional(object, "sub");
    if (sub && !json_is_string(sub) && !(takes_integer && json_is_integer(sub)))
        return "has a sub that is not a string";
    subject_template_expand(TEXT("{sub}"), object, &draft->subject);
    return draft->subject.length > SUBJECT_MAX_BYTES ? "has a sub longer than 1,024 bytes" : NULL;
}

static bool add_subject(struct draft *draft, const json_t *payload,
                        const struct config_issuer *issuer, struct error *error)
{
    if (!issuer || !issuer->subject) {
        const char *cause = add_sub(draft, payload, issuer != NULL);
        return !cause || error_set(error, ERROR_UNAUTHORIZED, "the token %s", cause);
    }
    struct template_problem problem =
        subject_template_expand(text_from(issuer->subject), payload, &draft->subject);
    if (problem.cause)
        return error_set(error, ERROR_UNAUTHORIZED,
                         "the token's claim %.*s, which the subject \"%s\" needs, %s",
                         TEXT_FORMAT(problem.claim), issuer->subject, problem.cause);
    return draft->subject.length <= SUBJECT_MAX_BYTES ||
           error_set(error, ERROR_UNAUTHORIZED, "the token's subject is longer than 1,024 bytes");
}

static bool add_written_grants(struct draft *draft, const json_t *sse, struct error *error)
{
    bool valid = !sse || json_is_object(sse);
    for (size_t kind = 0; kind < GRANT_KIND_COUNT; kind++) {
        const json_t *list = optional(sse, grant_names[kind]);
        /* A malformed sse.admin only grants nothing. Release 1.0.0 ignored that member, so a token
         * may use it for something else. */
        valid &= !list || kind == GRANT_ADMIN || is_list_of_strings(list);
        add_selectors(&draft->grants[kind], list);
    }
    return valid || error_set(error, ERROR_UNAUTHORIZED,
                              "the token has an sse claim that is not "
                              "{\"subscribe\":[SELECTOR],\"publish\":[SELECTOR]}");
}

static void add_template_grants(struct draft *draft, const json_t *payload,
                                const struct config_issuer *issuer)
{
    const struct config_texts lists[GRANT_KIND_COUNT] = {issuer->subscribe, issuer->publish,
                                                         issuer->admin};
    size_t budget = TEMPLATE_GRANTS_MAX;
    for (size_t kind = 0; kind < GRANT_KIND_COUNT; kind++) {
        struct buffer *hint = &draft->hints[kind];
        for (size_t i = 0; i < lists[kind].count; i++) {
            struct text template = lists[kind].items[i];
            struct template_problem problem =
                grant_template_expand(template, payload, &budget, &draft->grants[kind]);
            if (problem.cause && hint->length < MAX_HINT_BYTES)
                buffer_printf(hint, "; its claim %.*s, which \"%.*s\" needs, %s",
                              TEXT_FORMAT(problem.claim), TEXT_FORMAT(template), problem.cause);
        }
        if (budget == 0)
            buffer_printf(hint, "; it has reached the limit of %d grants", TEMPLATE_GRANTS_MAX);
    }
}

static void add_grant_hints(struct draft *draft, const json_t *sse,
                            const struct config_issuer *issuer)
{
    for (size_t kind = 0; kind < GRANT_KIND_COUNT; kind++) {
        const char *name = grant_names[kind];
        struct buffer *hint = &draft->hints[kind];
        bool is_written = optional(sse, name), is_trusted = !issuer || issuer->trust_grants;
        if (is_written && !is_trusted)
            buffer_printf(hint, "; its sse.%s counts only if its issuer has trust_grants", name);
        else if (is_written || hint->length > 0 || draft->grants[kind].length > 0)
            continue;
        else if (is_trusted)
            buffer_printf(hint, "; it has no sse.%s claim", name);
        else
            buffer_printf(hint, "; its entry in auth.issuers has no \"%s\" template", name);
    }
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
    return optional(payload, "exp") ||
           error_set(error, ERROR_UNAUTHORIZED, "the token has no exp, which is required");
}

/* Converts a member from seconds to microseconds. It gives 0 if the member is absent. */
static uint64_t time_us(const json_t *object, const char *name)
{
    double seconds = json_number_value(json_object_get(object, name));
    if (seconds <= 0)
        return 0;
    return (uint64_t)((seconds < LATEST_SECONDS ? seconds : LATEST_SECONDS) * 1000000);
}

struct claims *claims_from_token(const json_t *payload, struct text token,
                                 const struct config_issuer *issuer, struct error *error)
{
    const json_t *sse = optional(payload, "sse");
    struct draft draft = {0};
    struct claims *claims = NULL;
    if (add_subject(&draft, payload, issuer, error) && check_times(payload, error) &&
        ((issuer && !issuer->trust_grants) || add_written_grants(&draft, sse, error))) {
        if (issuer)
            add_template_grants(&draft, payload, issuer);
        add_grant_hints(&draft, sse, issuer);
        add_info(&draft, optional(sse, "info"));
        claims = pack(&draft, token, error);
    }
    free_draft(&draft);
    if (claims) {
        claims->expires_ms = time_us(payload, "exp") / 1000;
        claims->not_before_ms = time_us(payload, "nbf") / 1000;
        claims->issued_us = time_us(payload, "iat");
    }
    return claims;
}

static const char *add_answer(struct draft *draft, const json_t *answer)
{
    if (!answer)
        return "is not a JSON object";
    if (!is_list_of_strings(json_object_get(answer, "subscribe")))
        return "has no subscribe that is an array of selectors";
    if (time_us(answer, "expires_in") == 0)
        return "has no expires_in that is a positive number of seconds";
    add_selectors(&draft->grants[GRANT_SUBSCRIBE], json_object_get(answer, "subscribe"));
    add_info(draft, optional(answer, "info"));
    return add_sub(draft, answer, true);
}

struct claims *claims_from_answer(struct text json, uint64_t issued_us, struct error *error)
{
    json_t *answer = claims_parse_json(json);
    struct draft draft = {0};
    const char *cause = add_answer(&draft, answer);
    struct claims *claims = cause ? NULL : pack(&draft, TEXT_ABSENT, error);
    if (cause)
        error_set(error, ERROR_UNAVAILABLE, "its answer %s", cause);
    if (claims) {
        claims->issued_us = issued_us;
        claims->expires_ms = (issued_us + time_us(answer, "expires_in")) / 1000;
    }
    free_draft(&draft);
    json_decref(answer);
    return claims;
}
