/* POST /events: publishes the request's body as one event, and answers with the event's id once the
 * master has stored it. relay.c takes over a request with `split`. */
#include "base/util/clock.h"
#include "worker/api/events/check.h"
#include "worker/api/events/publish_warnings.h"
#include "worker/api/events/relay.h"
#include "worker/api/publish_body.h"
#include "worker/api/router.h"

#include <stdlib.h>

static void on_published(void *owner, const struct error *error, struct text id)
{
    struct exchange *exchange = owner;
    struct publish_body *state = exchange->state;
    if (error) {
        publish_body_free(state);
        exchange_respond_error(exchange, error);
        return;
    }
    struct response response;
    response_start_json(&response, 200, &exchange->cors);
    /* An id is URL-safe, so it needs no escapes. */
    buffer_append_text(&response.body, TEXT("{\"id\":\""));
    buffer_append_text(&response.body, id);
    buffer_append_text(&response.body, TEXT("\""));
    if (state->for_answer.length > 0 && !state->for_answer.failed)
        buffer_printf(&response.body, ",\"warnings\":[%.*s]",
                      TEXT_FORMAT(buffer_text(&state->for_answer)));
    buffer_append_text(&response.body, TEXT("}\n"));
    publish_body_free(state);
    exchange_respond(exchange, &response);
}

static void begin_publish(struct exchange *exchange, const struct request *request,
                          const struct publication *publication)
{
    struct publish_body *state = malloc(sizeof *state);
    struct master_publish *publish =
        state ? master_publish_begin(exchange->worker, publication, on_published, exchange) : NULL;
    if (!publish) {
        struct error error;
        error_set(&error, ERROR_UNAVAILABLE, "out of memory");
        free(state);
        exchange_respond_error(exchange, &error);
        return;
    }
    *state = (struct publish_body){.publish = publish, .refuse = exchange_respond_error};
    /* These become the elements of the reply's `warnings`. */
    publish_warnings_append(request, publication, &state->for_answer);
    exchange->state = state;
}

static void on_head(struct exchange *exchange, const struct request *request)
{
    const struct events_check check = events_check_for(exchange, request);
    struct events_query query;
    struct publication publication;
    struct response refusal;
    bool is_allowed = events_check_publish(&check, &query, &publication, &refusal);
    if (is_allowed)
        exchange_note_publication(exchange, &publication);
    if (!is_allowed)
        exchange_respond(exchange, &refusal);
    else if (query.split != SPLIT_NONE)
        relay_begin(exchange, request, &query, &publication);
    else
        begin_publish(exchange, request, &publication);
    events_query_free(&query);
}

const struct handler events_publish_handler = {
    .match = events_match_path,
    .methods = "POST",
    .head = on_head,
    .body = publish_body_append,
    .end = publish_body_end,
    .abort = publish_body_abort,
};
