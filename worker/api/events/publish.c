/* POST /events: publishes the request's body as one event, and answers with the event's id once the
 * master has stored it. The exchange's state is its master_publish. */
#include "base/util/clock.h"
#include "worker/api/events/check.h"
#include "worker/api/publish_to_master.h"
#include "worker/api/router.h"

static void on_published(void *owner, const struct error *error, struct text id)
{
    struct exchange *exchange = owner;
    if (error) {
        exchange_respond_error(exchange, error);
        return;
    }
    struct response response;
    response_start_json(&response, 200, &exchange->cors);
    /* An id is URL-safe, so it needs no escapes. */
    buffer_append_text(&response.body, TEXT("{\"id\":\""));
    buffer_append_text(&response.body, id);
    buffer_append_text(&response.body, TEXT("\"}\n"));
    exchange_respond(exchange, &response);
}

static void begin_publish(struct exchange *exchange, const struct publication *publication)
{
    exchange->state = master_publish_begin(exchange->worker, publication, on_published, exchange);
    if (!exchange->state) {
        struct error error;
        error_set(&error, ERROR_UNAVAILABLE, "out of memory");
        exchange_respond_error(exchange, &error);
    }
}

static void on_head(struct exchange *exchange, const struct request *request)
{
    const struct events_check check = {
        .auth = exchange->worker->auth,
        .request = request,
        .cors = &exchange->cors,
        .listener = exchange->listener,
        .peer = exchange_peer(exchange),
        .wall_ms = clock_wall_ms(),
    };
    struct events_query query;
    struct publication publication;
    struct response refusal;
    if (events_check_publish(&check, &query, &publication, &refusal))
        begin_publish(exchange, &publication);
    else
        exchange_respond(exchange, &refusal);
    events_query_free(&query);
}

static void on_body(struct exchange *exchange, struct text piece)
{
    struct error error;
    if (!master_publish_append(exchange->state, piece, &error)) {
        master_publish_cancel(exchange->state);
        exchange_respond_error(exchange, &error);
    }
}

static void on_end(struct exchange *exchange)
{
    master_publish_submit(exchange->state);
}

static void on_abort(struct exchange *exchange)
{
    master_publish_cancel(exchange->state);
}

const struct handler events_publish_handler = {
    .match = events_match_path,
    .methods = "POST",
    .head = on_head,
    .body = on_body,
    .end = on_end,
    .abort = on_abort,
};
