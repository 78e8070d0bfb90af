/* Each check loads what it needs in the same way as a worker or the Redis client, and frees it. */
#include "broker/process/config_validate.h"

#include "base/crypto/jwks.h"
#include "base/crypto/tls_certificate.h"
#include "base/crypto/tls_server.h"
#include "base/util/clock.h"
#include "broker/cluster/redis/client.h"
#include "broker/process/drop_privileges.h"

#include <time.h>

/* Also notes when each certificate expires, so that the master need not parse it again. */
static bool check_certificates(struct config *config, struct error *error)
{
    struct tls_server_contexts contexts;
    if (!tls_server_contexts_load(&contexts, config, (struct tls_ticket_source){0}, error))
        return false;
    for (size_t i = 0; i < config->listener_count; i++) {
        const struct config_listener *listener = &config->listeners[i];
        /* Casting away const is safe, because the config is not in use yet. */
        for (size_t j = 0; j < config_certificate_count(listener); j++)
            ((struct config_certificate *)config_certificate_at(listener, j))->expires =
                tls_server_expiry(contexts.by_listener[i], j);
    }
    tls_server_contexts_free(&contexts);
    return true;
}

static bool refuse_expired(const struct config_certificate *certificate, const char *key,
                           struct error *error)
{
    char date[64] = "";
    struct tm parts;
    if (gmtime_r(&(time_t){certificate->expires}, &parts))
        (void)strftime(date, sizeof date, " on %F at %T UTC", &parts);
    return error_set(error, ERROR_BAD_CONFIG, "%s.cert: %s expired%s; renew it", key,
                     certificate->cert.path, date);
}

bool config_validate_expiry(const struct config *config, struct error *error)
{
    int64_t now = (int64_t)(clock_wall_ms() / 1000);
    for (size_t i = 0; i < config->listener_count; i++) {
        const struct config_listener *listener = &config->listeners[i];
        for (size_t j = 0; j < config_certificate_count(listener); j++) {
            if (now <= config_certificate_at(listener, j)->expires)
                continue;
            char key[TLS_CERTIFICATE_KEY_BYTES];
            tls_certificate_key(i, j, key);
            return refuse_expired(config_certificate_at(listener, j), key, error);
        }
    }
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
    struct token_keys others = {0};
    usable = usable && token_keys_add_mercure(&keys, &others, config, error);
    token_keys_free(&keys);
    token_keys_free(&others);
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
    struct config *config = keep_if_usable(config_reload(current, error), error);
    if (!config || config_validate_expiry(config, error))
        return config;
    config_free(config);
    return NULL;
}

struct config *config_validate_renew(const struct config *current,
                                     const struct config_named_file *replacements,
                                     struct error *error)
{
    return keep_if_usable(config_replace_files(current, replacements, error), error);
}
