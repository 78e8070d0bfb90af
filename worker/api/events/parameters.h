/* The path of /events, and its query parameters for subscribing and for publishing.
 *
 * Unknown parameters are ignored, however they are spelled. Invalid ones fail with bad_request, and
 * the message never repeats a token. */
#pragma once

#include "base/config/config.h"
#include "base/model/publication.h"
#include "base/model/sse_parser.h"
#include "base/util/did_you_mean.h"
#include "worker/history/subscribe_options.h"
#include "worker/http/form.h"
#include "worker/http/request.h"

/* The storage that the results below borrow from, besides the query itself. Those functions
 * initialise it, and the caller must call events_query_free even if they fail. */
struct events_query {
    struct form form;
    struct read_grants *grants;     /* a subscriber's, once its token has been checked */
    struct text token;              /* the `token` parameter; absent if it is not given */
    struct repeated_header cursors; /* the values of last_event_id that are not empty */
    bool missing_is_204;            /* missing=204 */
    enum split split;
    struct text until; /* absent if it is not given */
    struct text topics[SELECTORS_MAX];
};

/* The `match` of both handlers. */
bool events_match_path(const struct config *config, struct text path);

/* A selector that is repeated counts once. The caller chooses the cursor from query->cursors. */
bool events_query_read_subscribe(struct events_query *query, struct text encoded,
                                 size_t max_selectors, struct subscribe_options *out,
                                 struct error *error);

/* The result has empty data and no idempotency key, and still has to pass publication_check. */
bool events_query_read_publish(struct events_query *query, struct text encoded,
                               struct publication *out, struct error *error);

/* For warning a publisher of a parameter that was ignored, and finding the one that was meant. */
bool events_is_publish_parameter(struct text name);
void events_offer_publish_parameters(struct did_you_mean *did_you_mean);

void events_query_free(struct events_query *query);
