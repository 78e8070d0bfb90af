/* The checks on a request to /events, in order: origin, parameters, token, grants. */
#include "worker/api/events/check.h"

#include "base/util/clock.h"

#include <assert.h>

struct events_check events_check_for(const struct exchange *exchange, const struct request *request)
{
    return (struct events_check){
        .auth = exchange->worker->auth,
        .request = request,
        .cors = &exchange->cors,
        .listener = exchange->listener,
        .wall_ms = clock_wall_ms(),
        .answer = exchange->auth_answer,
    };
}

static bool refuse(const struct events_check *check, const struct error *error, struct text token,
                   struct response *refusal)
{
    auth_refusal(refusal, error, token, check->cors);
    return false;
}

bool events_check_subscribe(const struct events_check *check, struct events_query *query,
                            struct subscriber *out, struct response *refusal)
{
    const struct config *config = check->auth->config;
    const struct request *request = check->request;
    struct error error;
    *out = (struct subscriber){0};
    if (!events_query_read_subscribe(query, request->query, config->limits.selectors, &out->options,
                                     &error))
        return refuse(check, &error, TEXT_ABSENT, refusal);
    /* A browser reconnects with its original URL, so the header is newer than the parameter. */
    for (size_t i = 0; i < request->last_event_ids.count; i++) {
        if (request->last_event_ids.values[i].length > 0)
            query->cursors = request->last_event_ids;
    }

    if (check->has_pass) {
        out->options.grants = read_grants_all();
        return true;
    }
    struct text token = auth_find_token(check->auth, request, query->token, check->wall_ms);
    const struct claims *claims;
    if (!auth_check_subscriber(check->auth, token, check->answer, &out->options, check->wall_ms,
                               &claims, &error)) {
        out->must_retry = error.code == ERROR_UNAVAILABLE;
        return refuse(check, &error, token, refusal);
    }
    if (claims &&
        !read_grants_from_selectors(&claims->grants[GRANT_SUBSCRIBE], out->options.selectors,
                                    out->options.selector_count, &out->options.grants)) {
        out->must_retry = true;
        return refuse(check, &(struct error){ERROR_UNAVAILABLE, "out of memory"}, token, refusal);
    }
    query->grants = out->options.grants;
    out->ungranted_selectors = auth_ungranted_selectors(claims, &out->options);
    if (claims) {
        out->subject = claims->subject;
        out->info = claims->info;
        out->expires_ms = claims->expires_ms;
    }
    return true;
}

bool events_check_publish(const struct events_check *check, struct events_query *query,
                          struct publication *out, struct response *refusal)
{
    const struct config *config = check->auth->config;
    const struct request *request = check->request;
    struct error error;
    /* Any web page can make a browser POST here, with the user's cookies and from inside the
     * user's network. */
    if (request->origin.bytes && !check->cors->may_publish) {
        query->form = (struct form){0};
        query->grants = NULL;
        error_set(&error, ERROR_FORBIDDEN,
                  "a page may publish only if cors.origins lists its origin by name");
        return refuse(check, &error, TEXT_ABSENT, refusal);
    }
    if (!events_query_read_publish(query, request->query, out, &error))
        return refuse(check, &error, TEXT_ABSENT, refusal);
    out->key = request->idempotency_key;
    size_t max_key_bytes = PUBLICATION_NAME_MAX_BYTES - PUBLICATION_KEY_SUFFIX_BYTES;
    if (query->split != SPLIT_NONE && out->key.length > max_key_bytes) {
        error_set(&error, ERROR_BAD_REQUEST,
                  "with split, Idempotency-Key may have at most %zu bytes", max_key_bytes);
        return refuse(check, &error, TEXT_ABSENT, refusal);
    }
    if (!publication_check(out, config->limits.selectors, config->limits.event_bytes, &error))
        return refuse(check, &error, TEXT_ABSENT, refusal);

    assert(check->listener < config->listener_count);
    if (config->listeners[check->listener].open_publish)
        return true;
    struct text token = auth_find_token(check->auth, request, query->token, check->wall_ms);
    return auth_check_publisher(check->auth, token, out, check->wall_ms, &error) ||
           refuse(check, &error, token, refusal);
}
