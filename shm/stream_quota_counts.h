/* Counts live streams by subject, client address and tenant across all workers, to enforce
 * limits.streams_per_subject, limits.streams_per_address and tenants.streams. The counts are in the
 * shared memory of worker_load.h. Readers take no lock, so a total may be slightly out of date. */
#pragma once

#include "base/util/text.h"

struct worker_load;

enum stream_quota_kind {
    STREAM_QUOTA_SUBJECT,
    STREAM_QUOTA_ADDRESS,
    STREAM_QUOTA_TENANT,
};

/* Hashes a subject, an address or a tenant to the key that counts its streams. It is never 0. */
uint64_t stream_quota_key(const struct worker_load *load, enum stream_quota_kind kind,
                          struct text value);
/* These change the calling worker's own count by one. */
void stream_quota_add(struct worker_load *load, uint64_t key);
void stream_quota_remove(struct worker_load *load, uint64_t key);
/* Returns the number of streams with this key, summed over all workers. */
uint64_t stream_quota_total(const struct worker_load *load, uint64_t key);
