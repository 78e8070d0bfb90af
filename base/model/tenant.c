/* Finds a topic's tenant, and keeps the log of tenants at their limits short. */
#include "base/model/tenant.h"

#include "base/model/topic.h"
#include "base/os/logging.h"
#include "base/util/clock.h"
#include "base/util/hash_table.h"

#define PATTERN_END "{tenant}/*"
#define REPEAT_MS 60000
/* For each quota, this many names are logged in REPEAT_MS. */
#define NAMES_PER_PERIOD 32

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

static const struct {
    const char *key, *owner, *consequence;
} quotas[] = {
#define X(symbol, key, owner, consequence) {key, owner, consequence},
    QUOTAS(X)
#undef X
};

static struct reports {
    uint64_t count;
    uint64_t period_end_ms;
    size_t logged_count;
    uint64_t logged[NAMES_PER_PERIOD]; /* the hashes of the names */
} all_reports[QUOTA_COUNT];

const char *quota_key(enum quota quota)
{
    return quotas[quota].key;
}

void quota_report(enum quota quota, struct text name)
{
    struct reports *reports = &all_reports[quota];
    reports->count++;
    uint64_t now_ms = clock_monotonic_ms();
    if (now_ms >= reports->period_end_ms) {
        reports->period_end_ms = now_ms + REPEAT_MS;
        reports->logged_count = 0;
    }
    if (reports->logged_count == NAMES_PER_PERIOD)
        return;
    uint64_t hash = hash_text(&(struct hash_key){0}, name);
    for (size_t i = 0; i < reports->logged_count; i++)
        if (reports->logged[i] == hash)
            return;
    reports->logged[reports->logged_count++] = hash;
    logging_write(quota >= QUOTA_FIRST_EVICTING ? LEVEL_INFO : LEVEL_WARNING,
                  "%s \"%.*s\" is at %s: %s", quotas[quota].owner, TEXT_FORMAT(name),
                  quotas[quota].key, quotas[quota].consequence);
}

void quota_counts(uint64_t out[QUOTA_COUNT])
{
    for (size_t i = 0; i < QUOTA_COUNT; i++)
        out[i] = all_reports[i].count;
}
