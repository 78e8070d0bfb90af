/* Finds the handler for a request, by its path and method. The table of routes is in router.c. */
#pragma once

#include "worker/http/handler.h"

extern const struct routes router_routes;

/* What the protocols keep in a worker between requests. */
struct route_state {
    struct durable_renewals *durable_renewals;
    struct mercure_hub *mercure_hub; /* NULL until its first request */
};

/* Creates worker->route_state. Returns false if memory runs out; call router_stop even then. */
bool router_start(struct worker *worker);
void router_stop(struct worker *worker);

/* The handlers, each of which is defined in its route's own file. */
extern const struct handler events_subscribe_handler;
extern const struct handler events_publish_handler;
extern const struct handler commands_handler;
extern const struct handler durable_read_handler, durable_write_handler;
extern const struct handler mercure_subscribe_handler, mercure_publish_handler;
extern const struct handler mercure_subscriptions_handler, mercure_metadata_handler;
extern const struct handler health_handler, readiness_handler;

/* The response to a request that no route serves: the answer to OPTIONS, or else 400, 404 or 405.
 * Its headers borrow from `allowed`, an empty buffer that the caller frees afterwards. */
void router_answer_unrouted(const struct config *config, const struct request *request,
                            const struct cors_grant *cors, struct buffer *allowed,
                            struct response *out);
