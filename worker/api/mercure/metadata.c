/* GET /.well-known/oauth-protected-resource/.well-known/mercure: the hub's metadata, as RFC 9728
 * describes it. It tells a client where to get a token, and how to present it. */
#include "worker/api/mercure/access.h"
#include "worker/api/mercure/hub.h"
#include "worker/api/router.h"

static bool match(const struct config *config, struct text path)
{
    return config->mercure.url && text_equals(path, TEXT(MERCURE_METADATA_PATH));
}

static void on_head(struct exchange *exchange, const struct request *request)
{
    (void)request;
    const struct config *config = exchange->worker->config;
    struct response response;
    struct buffer *out = &response.body;
    response_start_json(&response, 200, &exchange->cors);
    buffer_append_text(out, TEXT("{\"resource\":"));
    buffer_append_json(out, text_from(config->mercure.url));
    for (size_t i = 0; i < config->auth.issuer_count; i++) {
        buffer_append_text(out, i == 0 ? TEXT(",\"authorization_servers\":[") : TEXT(","));
        buffer_append_json(out, text_from(config->auth.issuers[i].issuer));
    }
    buffer_append_text(out, config->auth.issuer_count > 0 ? TEXT("]") : TEXT(""));
    buffer_append_text(
        out, TEXT(",\"bearer_methods_supported\":[\"header\"]"
                  ",\"authorization_details_types_supported\":[\"" MERCURE_DETAIL_TYPE "\"]"
                  ",\"mercure_cookie\":"));
    buffer_append_json(
        out, text_from(config->mercure.cookie ? config->mercure.cookie : MERCURE_COOKIE_1));
    buffer_printf(out, ",\"mercure_subscriptions\":%s}\n",
                  config->mercure.subscriptions ? "true" : "false");
    exchange_respond(exchange, &response);
}

const struct handler mercure_metadata_handler = {
    .match = match,
    .methods = "GET, HEAD",
    .head = on_head,
};
