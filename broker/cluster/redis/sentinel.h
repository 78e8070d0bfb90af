/* Asks a sentinel for the master's address at regular intervals, and moves on to the next sentinel
 * when one fails. The last known address stays in use until a sentinel names a different master. */
#pragma once

#include "broker/cluster/redis/url_and_tls.h"

struct event_base;
struct redis_sentinel;

/* Borrows the target. `moved` is called from the loop whenever the master's address changes.
 * Returns NULL if out of memory. */
struct redis_sentinel *redis_sentinel_new(struct event_base *base,
                                          const struct redis_target *target,
                                          void (*moved)(void *context), void *context);
void redis_sentinel_free(struct redis_sentinel *sentinel);

/* Returns the last known address of the master. If that is NULL, redis_sentinel_error says why. */
const struct redis_address *redis_sentinel_master(const struct redis_sentinel *sentinel);
const char *redis_sentinel_error(const struct redis_sentinel *sentinel);

/* Call this when the master's address did not work. The current sentinel may be cut off from the
 * others, so the next one is asked. */
void redis_sentinel_try_next(struct redis_sentinel *sentinel);
