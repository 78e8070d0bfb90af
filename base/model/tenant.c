/* Checks the pattern of tenants' topics, and finds a topic's tenant. */
#include "base/model/tenant.h"

#include "base/model/topic.h"

#define PATTERN_END "{tenant}/*"

struct text tenant_pattern_prefix(struct text pattern)
{
    return (struct text){pattern.bytes, pattern.length - strlen(PATTERN_END)};
}

const char *tenant_pattern_error(struct text pattern)
{
    if (pattern.length < strlen(PATTERN_END) ||
        !text_equals(text_skip(pattern, pattern.length - strlen(PATTERN_END)), TEXT(PATTERN_END)))
        return "does not end in \"" PATTERN_END "\", as \"org/" PATTERN_END "\" does";
    struct text prefix = tenant_pattern_prefix(pattern);
    size_t slashes = 1;
    for (size_t i = 0; i < prefix.length; i++) {
        if (prefix.bytes[i] == '{' || prefix.bytes[i] == '*')
            return "has a \"{\" or a \"*\" before \"{tenant}\"; that part must be plain text";
        slashes += prefix.bytes[i] == '/';
    }
    /* The topic index must list the events under each tenant's wildcard. */
    return slashes > TOPIC_PREFIX_DEPTH ? "has more than 8 slashes" : selector_error(pattern);
}

struct text tenant_of(struct text prefix, struct text selector)
{
    if (!text_starts_with(selector, prefix))
        return TEXT_ABSENT;
    struct text rest = text_skip(selector, prefix.length);
    const char *slash = rest.length > 0 ? memchr(rest.bytes, '/', rest.length) : NULL;
    return slash && slash > rest.bytes ? (struct text){rest.bytes, (size_t)(slash - rest.bytes)}
                                       : TEXT_ABSENT;
}

struct text tenant_of_first(struct text prefix, struct text topics)
{
    struct text tenant = TEXT_ABSENT;
    for (struct text topic; !tenant.bytes && text_split(&topics, '\n', &topic);)
        tenant = tenant_of(prefix, topic);
    return tenant;
}
