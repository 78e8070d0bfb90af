/* A config that turns on every part of routing, and a signer for its key. For the unit tests and
 * the fuzzers. Listener 0 needs a token to publish, and listener 1 does not. */
#pragma once

#include "base/config/config.h"
#include "base/util/base64url.h"

#include <openssl/hmac.h>

#define EXAMPLE_SECRET "thirty-two bytes, or even longer"

static inline const struct config *example_config(void)
{
    static const struct config_listener listeners[2] = {[1] = {.open_publish = true}};
    static const struct config_token_key key = {.alg = "HS256", .secret = {EXAMPLE_SECRET, 32}};
    static const struct text public_selector = {"public/*", 8};
    static const struct text origin = {"https://app.test", 16};
    /* 10.0.0.0/8 */
    static const struct network proxies = {{{[10] = 0xff, 0xff, 10}}, 104};
    static const struct config config = {
        .listeners = listeners,
        .listener_count = COUNT_OF(listeners),
        .limits = {.selectors = 4, .event_bytes = 1024},
        .auth = {&key, 1, .cookie = "sse_token", .public_selectors = {&public_selector, 1}},
        .cors_origins = {&origin, 1},
        .trusted_proxies = &proxies,
        .trusted_proxy_count = 1,
    };
    return &config;
}

/* Appends a token with this header and these claims, whatever they hold. */
static inline void example_sign(struct text header, struct text claims, struct buffer *out)
{
    size_t start = out->length;
    base64url_append(out, header);
    buffer_append_text(out, TEXT("."));
    base64url_append(out, claims);
    uint8_t mac[32];
    HMAC(EVP_sha256(), EXAMPLE_SECRET, 32, (const uint8_t *)out->bytes + start, out->length - start,
         mac, NULL);
    buffer_append_text(out, TEXT("."));
    base64url_append(out, (struct text){(const char *)mac, sizeof mac});
}
