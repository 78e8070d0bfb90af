/* Counts every report, but logs only a few names a minute for each quota. */
#include "base/model/quota.h"

#include "base/os/logging.h"
#include "base/util/clock.h"
#include "base/util/hash_table.h"

#define REPEAT_MS 60000
/* For each quota, this many names are logged in REPEAT_MS. */
#define NAMES_PER_PERIOD 32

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
