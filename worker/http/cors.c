/* CORS grants and preflight responses. */
#include "worker/http/cors.h"

/* The longest Access-Control-Request-Headers that is copied into the response. */
#define MAX_ECHOED_BYTES 2048
#define LABEL_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-_"

/* True if `listed` has a star for its first label, and `origin` has one or more labels there. */
static bool is_subdomain(struct text listed, struct text origin)
{
    struct text scheme;
    if (!text_split(&listed, '*', &scheme) || !listed.bytes || !text_starts_with(origin, scheme) ||
        origin.length <= scheme.length + listed.length ||
        !text_equals(text_skip(origin, origin.length - listed.length), listed))
        return false;
    struct text labels = {origin.bytes + scheme.length,
                          origin.length - scheme.length - listed.length};
    for (struct text label; text_split(&labels, '.', &label);) {
        for (size_t i = 0; i < label.length; i++)
            if (!label.bytes[i] || !strchr(LABEL_CHARACTERS, label.bytes[i]))
                return false;
        if (label.length == 0)
            return false;
    }
    return true;
}

struct cors_grant cors_grant_for(const struct config *config, struct text origin)
{
    struct cors_grant grant = {0};
    for (size_t i = 0; i < config->cors_origins.count; i++) {
        struct text listed = config->cors_origins.items[i];
        if (text_equals(listed, TEXT("*"))) {
            grant.origin = grant.credentials ? grant.origin : listed;
            continue;
        }
        grant.varies = true;
        if (text_equals(listed, origin) && !memchr(listed.bytes, '*', listed.length))
            return (struct cors_grant){
                .origin = listed, .credentials = true, .may_publish = true, .varies = true};
        if (is_subdomain(listed, origin))
            grant = (struct cors_grant){.origin = origin, .credentials = true, .varies = true};
    }
    return grant;
}

static bool is_list_of_names(struct text list)
{
    if (list.length == 0 || list.length > MAX_ECHOED_BYTES)
        return false;
    struct text name;
    while (text_split(&list, ',', &name))
        if (!request_is_token(text_trim(name)))
            return false;
    return true;
}

void cors_answer_options(const struct request *request, const struct cors_grant *grant,
                         struct text methods, struct response *out)
{
    if (request->origin.bytes && request->preflight_method.bytes && !grant->origin.bytes) {
        struct error error;
        error_set(&error, ERROR_FORBIDDEN, "this origin is not listed in cors.origins");
        response_error(out, &error, grant);
        return;
    }
    response_start(out, 204, grant);
    response_add_header(out, TEXT("Allow"), methods);
    if (!grant->origin.bytes)
        return;
    /* The broker ignores unknown headers, so a page may send any. Tracing libraries add their
     * own. */
    struct text headers =
        is_list_of_names(request->preflight_headers)
            ? request->preflight_headers
            : TEXT("authorization, cache-control, content-type, idempotency-key, if-none-match, "
                   "last-event-id");
    response_add_header(out, TEXT("Access-Control-Allow-Methods"), methods);
    response_add_header(out, TEXT("Access-Control-Allow-Headers"), headers);
    response_add_header(out, TEXT("Access-Control-Max-Age"), TEXT("7200"));
    /* Chromium asks this before a public page may reach a private address. A "*" in cors.origins is
     * not enough, since it would open the user's network to every page. */
    struct text private_network =
        request_header(request, TEXT("Access-Control-Request-Private-Network"));
    if (grant->credentials && text_equals(private_network, TEXT("true")))
        response_add_header(out, TEXT("Access-Control-Allow-Private-Network"), TEXT("true"));
}
