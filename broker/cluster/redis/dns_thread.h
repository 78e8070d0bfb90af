/* Looks up a host name without blocking the loop. Each lookup has its own thread, so that one that
 * hangs in getaddrinfo does not delay the next. */
#pragma once

#include "base/os/address.h"

struct event_base;
struct dns_lookup;

/* Called once, from the loop, after the lookup has been freed. `status` is 0 for success, or a code
 * for gai_strerror. */
typedef void dns_resolved(void *context, int status, const struct address *address);

/* If the name has several addresses, successive values of `attempt` pick each in turn. Returns
 * NULL, with errno set, on failure. */
struct dns_lookup *dns_lookup_start(struct event_base *base, const char *host, uint16_t port,
                                    unsigned attempt, dns_resolved *resolved, void *context);
/* Gives up on a lookup whose callback has not been called yet. Never blocks. */
void dns_lookup_cancel(struct dns_lookup *lookup);
