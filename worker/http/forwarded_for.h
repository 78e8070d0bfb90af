/* Finds the client's address behind the proxies that trusted_proxies lists. */
#pragma once

#include "base/config/config.h"
#include "worker/http/request.h"

/* `peer` is NULL for a Unix socket. Returns false if the peer is not a trusted proxy, or if
 * X-Forwarded-For gives no address. */
bool forwarded_for_find_client(const struct config *config, const struct ip *peer,
                               const struct repeated_header *forwarded_for, struct ip *client);
