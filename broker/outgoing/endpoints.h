/* The places to which the broker makes HTTP requests. A caller names one, and its URL comes from
 * the configuration, so nothing that a client sends can choose where the broker connects. */
#pragma once

#include "base/config/config.h"
#include "base/util/buffer.h"

#define WEBHOOK_CALLS 8

enum endpoint_kind {
    ENDPOINT_DISCOVERY, /* an issuer's OpenID configuration */
    ENDPOINT_KEY_SET,
    ENDPOINT_AUTHORIZE,
    ENDPOINT_WEBHOOK,
    ENDPOINT_KIND_COUNT,
};

struct endpoint {
    enum endpoint_kind kind;
    size_t issuer; /* for the first two kinds: the index in auth.issuers */
    /* For the key set of an issuer without jwks_url: the jwks_uri that discovery gave. */
    const char *discovered_url;
};

struct endpoint_limits {
    size_t calls;            /* in flight, for all endpoints of the kind together */
    uint32_t response_bytes; /* a longer body fails the call; 0 discards the body */
};

const struct endpoint_limits *endpoint_limits(enum endpoint_kind kind);

/* Appends the endpoint's URL, or nothing if it is not configured. */
void endpoint_append_url(const struct config *config, const struct endpoint *endpoint,
                         struct buffer *out);

bool endpoints_are_configured(const struct config *config);
