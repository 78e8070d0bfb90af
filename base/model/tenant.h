/* Tenants. The configuration gives a pattern that consists of a prefix, "{tenant}", a slash and a
 * star. A topic or selector belongs to the tenant whose name fills the placeholder.
 *
 * This file also reports that a tenant has reached a limit. */
#pragma once

#include "base/util/text.h"

/* Returns NULL if the pattern is valid, or else what is wrong with it. */
const char *tenant_pattern_error(struct text pattern);
/* The part of a valid pattern before the placeholder. */
struct text tenant_pattern_prefix(struct text pattern);

/* The name of the tenant that owns all of a topic or selector, or an absent text if none does. */
struct text tenant_of(struct text prefix, struct text selector);
/* The tenant of the first of `topics`, which are joined by LF, that has one. */
struct text tenant_of_first(struct text prefix, struct text topics);

/* The columns are the symbol, the configuration key, who reaches it, and the consequence. */
/* clang-format off */
#define QUOTAS(X) \
    X(PUBLISH_RATE, "tenants.publish_rate", "tenant", "publishes are refused") \
    X(TIMERS, "tenants.timers", "tenant", "new finish_after timers are refused") \
    X(KEPT_BYTES, "tenants.max_bytes", "tenant", "its events are kept, so publishes are refused") \
    X(STREAMS, "tenants.streams", "tenant", "new subscribers are told to retry") \
    X(SUBJECT_RATE, "limits.publish_rate_per_subject", "subject", "publishes are refused") \
    X(TENANT_BYTES, "tenants.max_bytes", "tenant", "its oldest events are evicted") \
    X(CLASS_BYTES, "history.max_bytes", "tenant", \
      "it is the largest tenant of a full history class, so its oldest events are evicted")
/* clang-format on */

enum quota {
#define X(symbol, key, owner, consequence) QUOTA_##symbol,
    QUOTAS(X)
#undef X
    QUOTA_COUNT
};

/* The quotas from this one on evict events. The others refuse requests. */
#define QUOTA_FIRST_EVICTING QUOTA_TENANT_BYTES

const char *quota_key(enum quota quota);

/* Counts a refusal or an evicted event, and logs the name of the tenant or subject about once a
 * minute. Call it from the loop. */
void quota_report(enum quota quota, struct text name);
/* How often this process has reported each quota. */
void quota_counts(uint64_t out[QUOTA_COUNT]);
