/* A request is judged in a fixed order: path, method, origin, parameters, token, grants. */
#include "worker/api/router.h"

#include "base/util/clock.h"
#include "worker/api/authorize.h"
#include "worker/api/events/parameters.h"
#include "worker/http/cors.h"
#include "worker/http/forwarded_for.h"

#include <assert.h>
#include <stdlib.h>

#define EVENTS_METHODS TEXT("GET, HEAD, POST, OPTIONS")
#define HEALTH_METHODS TEXT("GET, HEAD, OPTIONS")

struct router {
    const struct config *config;
    struct auth auth;
    struct query_space query;
};

/* One decision in the making. */
struct inquiry {
    struct router *router;
    const struct request *request;
    const struct route_source *source;
    uint64_t wall_ms;
    struct text query;
    struct text token; /* once the query has been read */
};

struct router *router_new(void)
{
    struct router *router = calloc(1, sizeof *router);
    if (router && !auth_init(&router->auth)) {
        free(router);
        return NULL;
    }
    return router;
}

void router_free(struct router *router)
{
    if (!router)
        return;
    auth_free(&router->auth);
    buffer_free(&router->query.decoded);
    free(router);
}

bool router_configure(struct router *router, const struct config *config, struct error *error)
{
    if (!auth_configure(&router->auth, config, error))
        return false;
    router->config = config;
    return true;
}

bool router_revoke(struct router *router, struct text subject, uint64_t issued_by,
                   uint64_t until_ms)
{
    return denylist_add(&router->auth.revoked, subject, issued_by, until_ms, clock_wall_ms());
}

/* The first token that is there counts, even if it is bad and a later one is good. */
static struct text find_token(const struct inquiry *inquiry, struct text from_query)
{
    struct text bearer = request_bearer(inquiry->request);
    if (bearer.length > 0)
        return bearer;
    if (from_query.length > 0)
        return from_query;
    return request_cookie(inquiry->request, text_from(inquiry->router->config->auth.cookie));
}

static bool decide_subscribe(struct inquiry *inquiry, struct route *out, struct error *error)
{
    struct router *router = inquiry->router;
    const struct request *request = inquiry->request;
    struct text token;
    if (!query_read_subscribe_options(&router->query, inquiry->query,
                                      router->config->limits.selectors, &out->subscribe_options,
                                      &token, error))
        return false;
    /* A reconnecting browser repeats its first URL, so the header is the newer of the two. */
    if (request->last_event_id.length > 0)
        out->subscribe_options.cursor = request->last_event_id;

    inquiry->token = find_token(inquiry, token);
    const struct claims *claims;
    if (!auth_check_subscriber(&router->auth, inquiry->token, &out->subscribe_options,
                               inquiry->wall_ms, &claims, error))
        return false;
    if (claims) {
        out->subject = claims->subject;
        out->expires_ms = claims->expires_ms;
    }
    const struct ip *peer = inquiry->source->is_unix ? NULL : &inquiry->source->ip;
    out->forwarded =
        forwarded_for_find_client(router->config, peer, &request->forwarded_for, &out->client);
    out->kind = ROUTE_SUBSCRIBE;
    return true;
}

static bool decide_publish(struct inquiry *inquiry, struct route *out, struct error *error)
{
    struct router *router = inquiry->router;
    const struct config *config = router->config;
    /* Any page can make a browser POST here, with its cookies and from inside its network. */
    if (inquiry->request->origin.bytes && !out->cors.credentials)
        return error_set(error, ERROR_FORBIDDEN,
                         "a page may publish only if cors.origins lists its origin by name");
    struct text token;
    if (!query_read_publication(&router->query, inquiry->query, &out->publication, &token, error))
        return false;
    out->publication.key = inquiry->request->idempotency_key;
    if (!publication_check(&out->publication, config->limits.selectors, config->limits.event_bytes,
                           error))
        return false;

    assert(inquiry->source->listener < config->listener_count);
    if (!config->listeners[inquiry->source->listener].open_publish) {
        inquiry->token = find_token(inquiry, token);
        if (!auth_check_publisher(&router->auth, inquiry->token, &out->publication,
                                  inquiry->wall_ms, error))
            return false;
    }
    out->kind = ROUTE_PUBLISH;
    return true;
}

static void refuse(const struct inquiry *inquiry, const struct error *error, struct route *out)
{
    response_error(&out->response, error, &out->cors);
    if (error->code == ERROR_UNAUTHORIZED)
        response_add_header(&out->response, TEXT("WWW-Authenticate"),
                            inquiry->token.length > 0
                                ? TEXT("Bearer realm=\"sse-broker\", error=\"invalid_token\"")
                                : TEXT("Bearer realm=\"sse-broker\""));
}

static void answer_other_method(const struct request *request, struct text methods,
                                struct route *out)
{
    if (text_equals(request->method, TEXT("OPTIONS"))) {
        cors_answer_options(request, &out->cors, methods, &out->response);
        return;
    }
    struct error error;
    error_set(&error, ERROR_BAD_METHOD, "this path takes %s", methods.bytes);
    response_error(&out->response, &error, &out->cors);
    response_add_header(&out->response, TEXT("Allow"), methods);
}

/* A target may be a whole URL, as clients write it for a proxy. Absent if it is neither that nor a
 * path. */
static struct text strip_authority(struct text path)
{
    if (text_starts_with(path, TEXT("/")) || text_equals(path, TEXT("*")))
        return path;
    struct text scheme;
    if (!text_split(&path, ':', &scheme) || !text_starts_with(path, TEXT("//")) ||
        !(text_equals_folded(scheme, TEXT("http")) || text_equals_folded(scheme, TEXT("https"))))
        return TEXT_ABSENT;
    const char *slash = memchr(path.bytes + 2, '/', path.length - 2);
    return slash ? (struct text){slash, path.length - (size_t)(slash - path.bytes)} : TEXT("/");
}

static void decide_path(struct inquiry *inquiry, struct text path, struct route *out)
{
    const struct request *request = inquiry->request;
    bool reads = out->head_only || text_equals(request->method, TEXT("GET"));
    struct error error;
    if (text_equals(path, TEXT("/events"))) {
        if (!reads && !text_equals(request->method, TEXT("POST")))
            answer_other_method(request, EVENTS_METHODS, out);
        else if (!(reads ? decide_subscribe : decide_publish)(inquiry, out, &error))
            refuse(inquiry, &error, out);
    } else if (text_equals(path, TEXT("/healthz"))) {
        if (reads)
            out->kind = ROUTE_HEALTH;
        else
            answer_other_method(request, HEALTH_METHODS, out);
    } else {
        if (path.bytes)
            error_set(&error, ERROR_NOT_FOUND,
                      "no such path; there are /events?topic=NAME and /healthz");
        else
            error_set(&error, ERROR_BAD_REQUEST, "the target is neither a path nor a URL");
        refuse(inquiry, &error, out);
    }
}

void router_decide(struct router *router, const struct request *request,
                   const struct route_source *source, uint64_t wall_ms, struct route *out)
{
    /* The response is large, and is started afresh by whoever needs it. */
    memset(out, 0, offsetof(struct route, response));
    out->kind = ROUTE_RESPOND;
    out->cors = cors_grant_for(router->config, request->origin);
    out->head_only = text_equals(request->method, TEXT("HEAD"));

    struct inquiry inquiry = {router, request, source, wall_ms, request->target, TEXT_ABSENT};
    struct text path = TEXT_ABSENT;
    text_split(&inquiry.query, '?', &path);
    decide_path(&inquiry, strip_authority(path), out);
}
