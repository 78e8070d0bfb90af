/* Reports that a tenant or a subject has reached a limit, in the log and in the metrics. */
#pragma once

#include "base/util/text.h"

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
