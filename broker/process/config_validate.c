/* Each check loads what it needs in the same way as a worker or the Redis client, and frees it. */
#include "broker/process/config_validate.h"

#include "base/crypto/jwks.h"
#include "base/crypto/tls_server.h"
#include "broker/cluster/redis/client.h"
#include "broker/process/drop_privileges.h"

static bool check_certificates(const struct config *config, struct error *error)
{
    static const uint8_t unused_ticket_keys[TLS_TICKET_KEY_BYTES];
    struct tls_server_contexts contexts;
    if (!tls_server_contexts_load(&contexts, config, unused_ticket_keys, error))
        return false;
    tls_server_contexts_free(&contexts);
    return true;
}

static bool check_keys(const struct config *config, struct error *error)
{
    struct token_keys keys = {0};
    bool usable = token_keys_add_configured(&keys, config, error) &&
                  (!config->auth.jwks.path ||
                   jwks_load(&keys, &config->auth.jwks, JWKS_LOG_SKIPPED_KEYS, error));
    token_keys_free(&keys);
    for (size_t i = 0; usable && i < config->auth.issuer_count; i++) {
        usable = token_keys_add_issuers_own(&keys, config, i, error);
        token_keys_free(&keys);
    }
    return usable;
}

static struct config *keep_if_usable(struct config *config, struct error *error)
{
    struct service_user user;
    if (!config)
        return NULL;
    if (check_certificates(config, error) && check_keys(config, error) &&
        (!config->redis.url || redis_client_check(config, error)) &&
        service_user_find(config->user, &user, error))
        return config;
    config_free(config);
    return NULL;
}

struct config *config_validate_load(const struct config_input *input, struct error *error)
{
    return keep_if_usable(config_load_input(input, error), error);
}

struct config *config_validate_reload(const struct config *current, struct error *error)
{
    return keep_if_usable(config_reload(current, error), error);
}
