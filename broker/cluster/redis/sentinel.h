/* Keeps asking one sentinel after another where the master is. Losing a sentinel changes nothing
 * until another names a different master. */
#pragma once

#include "broker/cluster/redis/url_and_tls.h"

struct event_base;
struct redis_sentinel;

/* Borrows the target. `moved` comes from the loop whenever the answer changes. NULL without memory.
 */
struct redis_sentinel *redis_sentinel_new(struct event_base *base,
                                          const struct redis_target *target,
                                          void (*moved)(void *context), void *context);
void redis_sentinel_free(struct redis_sentinel *sentinel);

/* The last answer; or NULL, and then redis_sentinel_error says why. */
const struct redis_address *redis_sentinel_master(const struct redis_sentinel *sentinel);
const char *redis_sentinel_error(const struct redis_sentinel *sentinel);

/* The answer did not work, and this sentinel may be cut off from the others: ask the next. */
void redis_sentinel_try_next(struct redis_sentinel *sentinel);
