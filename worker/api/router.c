/* The table of routes. To add a route, define its handler (see http/handler.h) in a file or folder
 * under worker/api/, declare it in router.h, and add it to the table below.
 *
 * A request is checked in a fixed order. The router checks the path and then the method. The
 * handler goes on with the origin, the parameters, the token and the token's grants. */
#include "worker/api/router.h"

#include "worker/api/authorize_later.h"
#include "worker/api/durable/renewal.h"
#include "worker/api/identify.h"
#include "worker/api/mercure/hub.h"
#include "worker/api/publish_to_master.h"
#include "worker/http/cors.h"

#include <stdlib.h>

/* The first handler that matches both the path and the method gets the request. */
static const struct handler *const handlers[] = {
    &events_subscribe_handler, &events_publish_handler,
    &commands_handler,         &health_handler,
    &readiness_handler,        &durable_read_handler,
    &durable_write_handler,    &mercure_subscribe_handler,
    &mercure_publish_handler,  &mercure_subscriptions_handler,
    &mercure_metadata_handler,
};

static bool serves_method(const struct handler *handler, struct text method)
{
    for (const char *listed = handler->methods;; listed += strlen(", ")) {
        const char *start = listed;
        while (*listed && *listed != ',')
            listed++;
        if (text_equals((struct text){start, (size_t)(listed - start)}, method))
            return true;
        if (!*listed)
            return false;
    }
}

/* Appends the value of an Allow header for this path, or nothing if no route has the path. */
static void list_methods(const struct config *config, struct text path, struct buffer *out)
{
    for (size_t i = 0; i < COUNT_OF(handlers); i++) {
        if (handlers[i]->match(config, path))
            buffer_printf(out, "%s, ", handlers[i]->methods);
    }
    if (out->length > 0)
        buffer_append_text(out, TEXT("OPTIONS"));
}

void router_answer_unrouted(const struct config *config, const struct request *request,
                            const struct cors_grant *cors, struct buffer *allowed,
                            struct response *out)
{
    list_methods(config, request->path, allowed);
    struct text methods = buffer_text(allowed);
    struct error error;
    if (allowed->failed) {
        error_set(&error, ERROR_UNAVAILABLE, "out of memory");
    } else if (!request->path.bytes) {
        error_set(&error, ERROR_BAD_REQUEST, "the target is neither a path nor a URL");
    } else if (methods.length == 0 && text_from(config->base_path).length > 0) {
        error_set(&error, ERROR_NOT_FOUND,
                  "no such path; every route is under %s, as in %s/events?topic=NAME",
                  config->base_path, config->base_path);
    } else if (methods.length == 0) {
        error_set(&error, ERROR_NOT_FOUND,
                  "no such path; there are /events?topic=NAME, /api/COMMAND and /healthz");
    } else if (text_equals(request->method, TEXT("OPTIONS"))) {
        cors_answer_options(request, cors, methods, out);
        return;
    } else {
        error_set(&error, ERROR_BAD_METHOD, "this path takes %.*s", TEXT_FORMAT(methods));
    }
    response_error(out, &error, cors);
    if (error.code == ERROR_BAD_METHOD)
        response_add_header(out, TEXT("Allow"), methods);
}

static void on_unrouted_head(struct exchange *exchange, const struct request *request)
{
    struct buffer allowed = {0};
    struct response response;
    router_answer_unrouted(exchange->worker->config, request, &exchange->cors, &allowed, &response);
    exchange_respond(exchange, &response);
    buffer_free(&allowed);
}

/* A path outside base_path becomes empty, which no route matches. */
static struct text without_base_path(const struct config *config, struct text path)
{
    struct text base = text_from(config->base_path);
    if (base.length == 0 || !path.bytes)
        return path;
    struct text rest = text_starts_with(path, base) ? text_skip(path, base.length) : TEXT("");
    return text_starts_with(rest, TEXT("/")) ? rest : TEXT("");
}

static const struct handler *find_handler(const struct config *config, struct request *request)
{
    static const struct handler unrouted = {.head = on_unrouted_head};
    request->path = without_base_path(config, request->path);
    for (size_t i = 0; i < COUNT_OF(handlers); i++) {
        if (handlers[i]->match(config, request->path) &&
            serves_method(handlers[i], request->method))
            return handlers[i];
    }
    return &unrouted;
}

bool router_start(struct worker *worker)
{
    worker->route_state = calloc(1, sizeof *worker->route_state);
    return worker->route_state && durable_renewals_start(worker);
}

void router_stop(struct worker *worker)
{
    if (!worker->route_state)
        return;
    durable_renewals_stop(worker);
    mercure_hub_free(worker->route_state->mercure_hub);
    free(worker->route_state);
    worker->route_state = NULL;
}

const struct routes router_routes = {
    .find = find_handler,
    .delay = auth_wait_for_keys,
    .identify = identify_requester,
    .is_congested = master_publishes_are_congested,
};
