/* Turns the `redis` section of the configuration into a struct redis_target: the addresses, the
 * login and the TLS context. The target owns all of its data. */
#pragma once

#include "base/config/config.h"
#include "base/util/buffer.h"

#include <openssl/ssl.h>

#define REDIS_MAX_SENTINELS 32

struct redis_address {
    char host[256]; /* a name or an IP address; if the port is 0, a Unix socket's path */
    uint16_t port;
};

struct redis_login {
    struct buffer user, password; /* empty for none */
};

struct redis_target {
    struct redis_address server; /* with sentinels, its host is the master's name */
    struct redis_login login;
    uint64_t database;
    struct redis_address sentinels[REDIS_MAX_SENTINELS];
    size_t sentinel_count;
    struct redis_login sentinel_login;
    SSL_CTX *tls; /* or NULL */
    uint64_t timeout_ms;
};

/* Fails with bad_config. The message never quotes the URL, which may hold a password. Free the
 * target even after a failure. */
bool redis_target_load(struct redis_target *out, const struct config *config, struct error *error);
void redis_target_free(struct redis_target *target);

bool redis_address_set(struct redis_address *out, struct text host, struct text port);
