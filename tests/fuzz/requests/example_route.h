/* Takes a request through the router and through its handler's checks, at a chosen time and without
 * a worker. For the unit test and the fuzzer. */
#pragma once

#include "tests/fuzz/example_config.h"
#include "worker/api/events/check.h"
#include "worker/api/router.h"
#include "worker/http/cors.h"

/* All zeros is ready for use. The results are valid until the next request. */
struct example_route {
    const struct handler *handler;
    bool accepted;
    struct response response;     /* unless it is accepted */
    struct subscriber subscriber; /* for an accepted subscription */
    struct publication publication;
    struct events_query query;
    struct buffer allowed;
};

static inline void example_route_free(struct example_route *route)
{
    buffer_free(&route->response.body);
    buffer_free(&route->allowed);
    events_query_free(&route->query);
}

/* This fills in check.cors. */
static inline void example_route_check(struct events_check check, struct example_route *out)
{
    const struct cors_grant cors = cors_grant_for(example_config(), check.request->origin);
    check.cors = &cors;
    example_route_free(out);
    struct request routed = *check.request;
    out->handler = router_routes.find(example_config(), &routed);
    out->accepted = out->handler == &health_handler || out->handler == &readiness_handler;
    if (out->handler == &events_subscribe_handler)
        out->accepted =
            events_check_subscribe(&check, &out->query, &out->subscriber, &out->response);
    else if (out->handler == &events_publish_handler)
        out->accepted =
            events_check_publish(&check, &out->query, &out->publication, &out->response);
    else if (!out->accepted)
        router_answer_unrouted(example_config(), check.request, &cors, &out->allowed,
                               &out->response);
}
