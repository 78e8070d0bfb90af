/* Decides whether a request to /events is valid and allowed. It does no I/O, so it can be tested
 * and fuzzed without a worker. */
#pragma once

#include "worker/api/authorize.h"
#include "worker/api/events/parameters.h"
#include "worker/http/handler.h"
#include "worker/stream/subscribe.h"

/* A request, and the circumstances in which it is checked. */
struct events_check {
    struct auth *auth; /* it also gives the configuration */
    const struct request *request;
    const struct cors_grant *cors;
    size_t listener;
    uint64_t wall_ms;
    const struct auth_answer *answer; /* a subscriber's, from auth.authorize_url; may be NULL */
    bool has_pass;                    /* a subscriber's token is the pass of shm/operator_pass.h */
};

/* The check of an exchange's request at the present time, without a pass. */
struct events_check events_check_for(const struct exchange *exchange,
                                     const struct request *request);

/* Each returns true with *out filled in, or false with the response to send in *refusal. *out
 * borrows from the request, from `query` and from the token cache, until the next check. Call
 * events_query_free in either case. */

bool events_check_subscribe(const struct events_check *check, struct events_query *query,
                            struct subscriber *out, struct response *refusal);

/* The publication's data is empty: it is the request's body, which has not arrived yet. */
bool events_check_publish(const struct events_check *check, struct events_query *query,
                          struct publication *out, struct response *refusal);
