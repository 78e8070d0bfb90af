/* The last step of parsing: fills in computed defaults, and checks keys that must agree. */
#include "base/config/parser.h"
#include "base/config/webhook_secret.h"

#include "base/model/tenant.h"
#include "base/os/url.h"

#include <stdlib.h>

/* The list has a default, and so is allocated whenever its section is there. */
static bool has_mercure(const struct config *config)
{
    return config->mercure.publisher_keys != NULL;
}

static void fill_defaults(struct config_store *store)
{
    static const struct text everything = {"*", 1};
    struct config *config = &store->config;
    if (!config->admin.socket)
        config->admin.socket = store->source.default_socket.bytes;
    if (!config->history.dir)
        config->history.dir = store->source.default_history.bytes;
    if (config->tenants.topics)
        config->tenants.prefix = tenant_pattern_prefix(text_from(config->tenants.topics));
    if (!config->auth.public_selectors.items && config->auth.key_count == 0 &&
        !config->auth.jwks.path && config->auth.issuer_count == 0 && !config->auth.authorize_url &&
        !has_mercure(config))
        config->auth.public_selectors = (struct config_texts){&everything, 1};
    else if (!config->auth.public_selectors.items)
        config->auth.public_selectors = (struct config_texts){&everything, 0};

    /* Casting away const is safe, because the config is still being built. */
    struct config_class *classes = (struct config_class *)config->history.classes;
    for (size_t i = 0; i < config->history.class_count; i++) {
        if (classes[i].max_bytes == 0)
            classes[i].max_bytes = config->history.max_bytes;
        if (classes[i].max_age_ms == 0)
            classes[i].max_age_ms = config->history.max_age_ms;
    }
}

/* Fails if one of the first `count` listeners has this address. */
static bool check_unused(struct config_parser *parser, const char *key,
                         const struct address *address, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!address_equals(address, &parser->store->config.listeners[i].address))
            continue;
        char text[ADDRESS_TEXT_BYTES];
        address_format(address, text);
        return config_fail(parser, "%s: %s is also listen[%zu].address; choose another", key, text,
                           i);
    }
    return true;
}

static bool check_socket(struct config_parser *parser, const char *key, const char *path)
{
    struct address address;
    if (!path)
        return true;
    if (!address_from_path(path, &address))
        return config_fail(parser, "%s: %s is too long for a socket; set a shorter path", key,
                           path);
    return check_unused(parser, key, &address, parser->store->config.listener_count);
}

static bool check_addresses(struct config_parser *parser, const struct config *config)
{
    size_t mark = config_enter(parser, "listen");
    for (size_t i = 0; i < config->listener_count; i++) {
        size_t item_mark = config_enter_item(parser, i);
        if (!check_unused(parser, "address", &config->listeners[i].address, i))
            return false;
        parser->key[item_mark] = '\0';
    }
    parser->key[mark] = '\0';

    if (config->admin.publish_socket &&
        strcmp(config->admin.publish_socket, config->admin.socket) == 0)
        return config_fail(parser, "admin.publish_socket: is also admin.socket; choose another");
    return check_unused(parser, "admin.http", &config->admin.http, config->listener_count) &&
           check_socket(parser, "admin.socket", config->admin.socket) &&
           check_socket(parser, "admin.publish_socket", config->admin.publish_socket);
}

static bool check_proxies(struct config_parser *parser, const struct config *config)
{
    for (size_t i = 0; i < config->listener_count; i++) {
        bool is_unix = config->listeners[i].address.storage.ss_family == AF_UNIX;
        if (config->listeners[i].proxy_protocol &&
            !(is_unix ? config->trust_unix_proxies : config->trusted_proxy_count > 0))
            return config_fail(parser,
                               "listen[%zu].proxy_protocol: would refuse every connection; add %s "
                               "to trusted_proxies",
                               i, is_unix ? "\"unix\"" : "the proxy's address");
    }
    return true;
}

static bool check_key(struct config_parser *parser, const struct config_token_key *key)
{
    if (strncmp(key->alg, "HS", 2) != 0)
        return (key->public_key.path && !key->secret.bytes) ||
               config_fail(parser, "%s needs public_key_file, and takes no secret", key->alg);
    if (!key->secret.bytes || key->public_key.path)
        return config_fail(parser, "%s needs secret or secret_file, and takes no public_key_file",
                           key->alg);
    size_t hash_bytes = strtoul(key->alg + 2, NULL, 10) / 8;
    return key->secret.length >= hash_bytes ||
           config_fail(parser,
                       "the secret is too short: %s needs at least %zu bytes, and it has %zu; "
                       "make one with: openssl rand -hex %zu",
                       key->alg, hash_bytes, key->secret.length, hash_bytes);
}

static bool check_keys(struct config_parser *parser, const char *list,
                       const struct config_token_key *keys, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        size_t mark = config_enter(parser, list);
        config_enter_item(parser, i);
        if (!check_key(parser, &keys[i]))
            return false;
        parser->key[mark] = '\0';
    }
    return true;
}

static bool check_issuer(struct config_parser *parser, const struct config_issuer *issuers,
                         size_t index)
{
    const struct config_issuer *issuer = &issuers[index];
    for (size_t i = 0; i < index; i++)
        if (strcmp(issuers[i].issuer, issuer->issuer) == 0)
            return config_fail(parser, "has the same issuer as auth.issuers[%zu]; merge them", i);
    if (issuer->jwks_url && issuer->key_count > 0)
        return config_fail(parser, "has both jwks_url and keys; remove one of them");
    const char *problem = url_secure_error(issuer->issuer);
    if (problem && !issuer->jwks_url && issuer->key_count == 0)
        return config_fail(parser, "for OpenID discovery, the issuer %s; or give jwks_url or keys",
                           problem);
    return check_keys(parser, "keys", issuer->keys, issuer->key_count);
}

static bool check_auth(struct config_parser *parser, const struct config *config)
{
    for (size_t i = 0; i < config->auth.issuer_count; i++) {
        size_t mark = config_enter(parser, "auth.issuers");
        config_enter_item(parser, i);
        if (!check_issuer(parser, config->auth.issuers, i))
            return false;
        parser->key[mark] = '\0';
    }
    return check_keys(parser, "auth.keys", config->auth.keys, config->auth.key_count);
}

static bool check_classes(struct config_parser *parser, const struct config *config)
{
    for (size_t i = 0; i < config->history.class_count; i++) {
        const struct config_class *class = &config->history.classes[i];
        if (class->keep == KEEP_ALL && class->max_events > 0)
            return config_fail(parser,
                               "history.classes[%zu].max_events: cannot be used when keep is "
                               "\"all\"; remove one of them",
                               i);
    }
    return true;
}

static bool check_webhooks(struct config_parser *parser, const struct config *config)
{
    /* A bundle has no secret, and the master has checked it already. */
    if (!config->presence.webhook_url || parser->is_expanded)
        return true;
    if (config->presence.topics.count == 0)
        return config_fail(parser, "presence.webhook_url: needs presence.topics");
    struct buffer key = {0};
    bool is_valid = webhook_secret_decode(&key, config->presence.webhook_secret);
    size_t key_bytes = key.length;
    buffer_free(&key);
    const char *problem = !config->presence.webhook_secret.bytes ? "is needed with webhook_url"
                          : !is_valid                            ? "has invalid base64"
                                                                 : "is too short";
    return key_bytes >= WEBHOOK_KEY_MIN_BYTES ||
           config_fail(parser,
                       "presence.webhook_secret: %s; make one with: "
                       "echo whsec_$(openssl rand -base64 32)",
                       problem);
}

static bool fill_mercure_url(struct config_parser *parser, struct config *config)
{
    const struct config_listener *first = &config->listeners[0];
    char host[ADDRESS_TEXT_BYTES] = "localhost";
    if (first->address.storage.ss_family != AF_UNIX)
        address_format(&first->address, host);
    struct buffer url = {0};
    buffer_printf(&url, "%s://%s%s" MERCURE_PATH, first->tls.cert.path ? "https" : "http", host,
                  config->base_path ? config->base_path : "");
    if (url.failed)
        config_fail(parser, "out of memory");
    else
        config->mercure.url = config_copy(parser, buffer_text(&url));
    buffer_free(&url);
    return config->mercure.url != NULL;
}

static bool check_mercure(struct config_parser *parser, struct config *config)
{
    if (!has_mercure(config))
        return true;
    return (config->mercure.url || fill_mercure_url(parser, config)) &&
           check_keys(parser, "mercure.publisher_keys", config->mercure.publisher_keys,
                      config->mercure.publisher_key_count) &&
           check_keys(parser, "mercure.subscriber_keys", config->mercure.subscriber_keys,
                      config->mercure.subscriber_key_count);
}

static bool check_redis(struct config_parser *parser, const struct config *config)
{
    if (!config->redis.cert.path != !config->redis.key.path)
        return config_fail(parser, "redis.cert_file and redis.key_file: give both, or neither");
    if (config->redis.sentinels.count > 0 && !config->redis.url)
        return config_fail(parser, "redis.sentinels: needs redis.url, whose host names the "
                                   "master, as in \"redis://mymaster\"");
    return true;
}

bool config_cross_check(struct config_parser *parser)
{
    const struct config *config = &parser->store->config;
    fill_defaults(parser->store);
    return check_addresses(parser, config) && check_proxies(parser, config) &&
           check_auth(parser, config) && check_classes(parser, config) &&
           check_webhooks(parser, config) && check_mercure(parser, &parser->store->config) &&
           check_redis(parser, config);
}
