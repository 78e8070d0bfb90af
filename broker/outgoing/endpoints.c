/* Each kind of endpoint's limits, and its place in the configuration. */
#include "broker/outgoing/endpoints.h"

/* Each kind has its own limit on calls, so a slow server of one kind delays no other. */
static const struct endpoint_limits limits[ENDPOINT_KIND_COUNT] = {
    [ENDPOINT_DISCOVERY] = {.calls = CONFIG_MAX_ISSUERS, .response_bytes = 256 << 10},
    [ENDPOINT_KEY_SET] = {.calls = CONFIG_MAX_ISSUERS, .response_bytes = 256 << 10},
    [ENDPOINT_AUTHORIZE] = {.calls = 32, .response_bytes = 64 << 10},
    [ENDPOINT_WEBHOOK] = {.calls = WEBHOOK_CALLS},
};

const struct endpoint_limits *endpoint_limits(enum endpoint_kind kind)
{
    return &limits[kind];
}

static void append_discovery_url(const struct config_issuer *issuer, struct buffer *out)
{
    struct text base = text_from(issuer->issuer);
    if (base.length > 0 && base.bytes[base.length - 1] == '/')
        base.length--;
    buffer_printf(out, "%.*s/.well-known/openid-configuration", TEXT_FORMAT(base));
}

void endpoint_append_url(const struct config *config, const struct endpoint *endpoint,
                         struct buffer *out)
{
    const char *url = NULL;
    switch (endpoint->kind) {
    case ENDPOINT_DISCOVERY:
        append_discovery_url(&config->auth.issuers[endpoint->issuer], out);
        break;
    case ENDPOINT_KEY_SET:
        url = config->auth.issuers[endpoint->issuer].jwks_url;
        url = url ? url : endpoint->discovered_url;
        break;
    case ENDPOINT_AUTHORIZE:
        url = config->auth.authorize_url;
        break;
    case ENDPOINT_WEBHOOK:
        url = config->presence.webhook_url;
        break;
    case ENDPOINT_KIND_COUNT:
        break;
    }
    buffer_append_text(out, text_from(url));
}

bool endpoints_are_configured(const struct config *config)
{
    for (size_t i = 0; i < config->auth.issuer_count; i++)
        if (config_issuer_fetches_keys(&config->auth.issuers[i]))
            return true;
    return config->auth.authorize_url || config->presence.webhook_url;
}
