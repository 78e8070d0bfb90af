/* Each topic that a request names must be covered completely by one grant. */
#include "admin/protocol/access.h"

/* An error message quotes at most this much of a topic. */
#define MAX_QUOTED_BYTES 200

static const struct {
    enum access_way way;
    enum grant_kind kind;
    const char *claim;
} token_grants[] = {
    {ACCESS_SUBSCRIBE, GRANT_SUBSCRIBE, "sse.subscribe"},
    {ACCESS_PUBLISH, GRANT_PUBLISH, "sse.publish"},
    {ACCESS_ADMIN, GRANT_ADMIN, "sse.admin"},
};

/* The topics that a request names: those of a selector, or all that start with a prefix. */
struct scope {
    struct text text;
    bool is_prefix;
};

static bool is_within(const struct config_texts *grants, struct scope scope)
{
    for (size_t i = 0; i < grants->count; i++)
        if (selector_covers(grants->items[i], scope.text) &&
            (!scope.is_prefix || selector_is_wildcard(grants->items[i])))
            return true;
    return false;
}

static bool is_allowed(const struct caller *caller, unsigned access, struct scope scope)
{
    for (size_t i = 0; caller->claims && i < COUNT_OF(token_grants); i++)
        if ((access & 1u << token_grants[i].way) &&
            is_within(&caller->claims->grants[token_grants[i].kind], scope))
            return true;
    return ((access & ACCESS_BIT(OPEN_PUBLISH)) && caller->open_publish) ||
           ((access & ACCESS_BIT(PUBLIC)) && is_within(caller->public_selectors, scope));
}

static bool check_scope(const struct caller *caller, const struct command_spec *command,
                        struct scope scope, struct error *error)
{
    if (is_allowed(caller, command->access, scope))
        return true;
    if (caller->token_error) {
        *error = *caller->token_error;
        return false;
    }
    struct buffer claims = {0};
    struct text hint = TEXT_ABSENT;
    for (size_t i = 0; i < COUNT_OF(token_grants); i++) {
        if (!(command->access & 1u << token_grants[i].way))
            continue;
        if (caller->claims && claims.length == 0)
            hint = caller->claims->hints[token_grants[i].kind];
        buffer_printf(&claims, "%s%s", claims.length ? " or " : "", token_grants[i].claim);
    }
    scope.text.length = min_u64(scope.text.length, MAX_QUOTED_BYTES);
    error_set(error, caller->claims ? ERROR_FORBIDDEN : ERROR_UNAUTHORIZED,
              "%s needs a token whose %.*s covers %s\"%.*s\"%.*s", command->name,
              TEXT_FORMAT(buffer_text(&claims)),
              scope.is_prefix ? "every topic that starts with " : "", TEXT_FORMAT(scope.text),
              TEXT_FORMAT(hint));
    buffer_free(&claims);
    return false;
}

bool access_check(const struct caller *caller, const struct command_spec *command,
                  const struct admin_request *request)
{
    /* Read from a copy, so that the command can read the same field again. */
    struct admin_request copy = *request;
    struct text named[SELECTORS_MAX];
    size_t count = 0;
    bool is_prefix = command->scope == FIELD_BIT(PREFIX);
    if (command->scope == FIELD_BIT(TOPIC) && !admin_request_topics(&copy, named, &count))
        return false;
    if (is_prefix) {
        named[0] = TEXT_ABSENT;
        if (!admin_request_text(&copy, FIELD_PREFIX, &named[0]))
            return false;
        count = named[0].length > 0;
    }

    if (count == 0)
        return check_scope(caller, command, (struct scope){TEXT("*"), false}, request->error);
    for (size_t i = 0; i < count; i++)
        if (!check_scope(caller, command, (struct scope){named[i], is_prefix}, request->error))
            return false;
    return true;
}

bool access_is_unlimited(const struct caller *caller)
{
    return !caller || is_allowed(caller, ACCESS_BIT(ADMIN), (struct scope){TEXT("*"), false});
}

bool access_may_read_private(const struct caller *caller, struct text topic)
{
    return !caller || is_allowed(caller, ACCESS_BIT(SUBSCRIBE), (struct scope){topic, false});
}

void access_append_grants(struct buffer *out, const struct caller *caller, enum grant_kind kind)
{
    if (!caller)
        buffer_append_text(out, TEXT("\n*"));
    for (size_t i = 0; caller && caller->claims && i < caller->claims->grants[kind].count; i++)
        buffer_printf(out, "\n%.*s", TEXT_FORMAT(caller->claims->grants[kind].items[i]));
}
