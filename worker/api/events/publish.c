/* POST /events: publishes the request's body as one event, and answers with the event's id once the
 * master has stored it. relay.c takes over a request with `split`. */
#include "base/util/clock.h"
#include "worker/api/events/check.h"
#include "worker/api/events/publish_warnings.h"
#include "worker/api/events/relay.h"
#include "worker/api/publish_to_master.h"
#include "worker/api/router.h"

#include <stdlib.h>

struct state {
    struct master_publish *publish;
    struct buffer warnings; /* the elements of the reply's `warnings` */
};

static void free_state(struct state *state)
{
    buffer_free(&state->warnings);
    free(state);
}

static void on_published(void *owner, const struct error *error, struct text id)
{
    struct exchange *exchange = owner;
    struct state *state = exchange->state;
    if (error) {
        free_state(state);
        exchange_respond_error(exchange, error);
        return;
    }
    struct response response;
    response_start_json(&response, 200, &exchange->cors);
    /* An id is URL-safe, so it needs no escapes. */
    buffer_append_text(&response.body, TEXT("{\"id\":\""));
    buffer_append_text(&response.body, id);
    buffer_append_text(&response.body, TEXT("\""));
    if (state->warnings.length > 0 && !state->warnings.failed)
        buffer_printf(&response.body, ",\"warnings\":[%.*s]",
                      TEXT_FORMAT(buffer_text(&state->warnings)));
    buffer_append_text(&response.body, TEXT("}\n"));
    free_state(state);
    exchange_respond(exchange, &response);
}

static void begin_publish(struct exchange *exchange, const struct request *request,
                          const struct publication *publication)
{
    struct state *state = malloc(sizeof *state);
    struct master_publish *publish =
        state ? master_publish_begin(exchange->worker, publication, on_published, exchange) : NULL;
    if (!publish) {
        struct error error;
        error_set(&error, ERROR_UNAVAILABLE, "out of memory");
        free(state);
        exchange_respond_error(exchange, &error);
        return;
    }
    *state = (struct state){.publish = publish};
    publish_warnings_append(request, publication, &state->warnings);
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

static void on_abort(struct exchange *exchange)
{
    struct state *state = exchange->state;
    master_publish_cancel(state->publish);
    free_state(state);
}

static void on_body(struct exchange *exchange, struct text piece)
{
    const struct state *state = exchange->state;
    struct error error;
    if (!master_publish_append(state->publish, piece, &error)) {
        on_abort(exchange);
        exchange_respond_error(exchange, &error);
    }
}

static void on_end(struct exchange *exchange)
{
    const struct state *state = exchange->state;
    master_publish_submit(state->publish);
}

const struct handler events_publish_handler = {
    .match = events_match_path,
    .methods = "POST",
    .head = on_head,
    .body = on_body,
    .end = on_end,
    .abort = on_abort,
};
