/* Decides what a request's head asks for, and whether it may: path, query, token, origin and
 * client address. It does no I/O. */
#pragma once

#include "base/config/config.h"
#include "base/crypto/jwt.h"
#include "base/model/publication.h"
#include "worker/history/subscribe_options.h"
#include "worker/http/request.h"
#include "worker/http/response.h"

/* Where a request came from. */
struct route_source {
    size_t listener; /* its index in the config */
    bool is_unix;
    struct ip ip; /* unless is_unix */
};

enum route_kind {
    ROUTE_RESPOND, /* send `response`: a refusal or a preflight */
    ROUTE_HEALTH,
    ROUTE_SUBSCRIBE,
    ROUTE_PUBLISH,
};

/* Borrows from the request, the config and the router, until the router's next decision. */
struct route {
    enum route_kind kind;
    struct cors_grant cors;
    bool head_only; /* a HEAD request: send no body, and open no stream */

    /* ROUTE_SUBSCRIBE */
    struct subscribe_options subscribe_options;
    struct text subject; /* absent without a token, or without its `sub` */
    uint64_t expires_ms; /* wall time; 0 without a token */
    bool forwarded;      /* a trusted proxy named the client: */
    struct ip client;

    /* ROUTE_PUBLISH: checked, with empty data */
    struct publication publication;

    struct response response;
};

struct router;

struct router *router_new(void);
void router_free(struct router *router);

/* Loads the config's keys, and borrows the config until the next successful call. On failure, with
 * a bad_config problem, nothing has changed. Revocations stay. */
bool router_configure(struct router *router, const struct config *config, struct error *error);

/* Until `until_ms`, wall time, refuses the subject's tokens that were issued in or before the Unix
 * second `issued_by`, or that do not say when. False without memory. */
bool router_revoke(struct router *router, struct text subject, uint64_t issued_by,
                   uint64_t until_ms);

void router_decide(struct router *router, const struct request *request,
                   const struct route_source *source, uint64_t wall_ms, struct route *out);
