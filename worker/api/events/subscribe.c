/* GET /events: subscribes to topics, and answers with an event stream. */
#include "base/util/clock.h"
#include "worker/api/events/check.h"
#include "worker/api/router.h"
#include "worker/history/log_tail.h"
#include "worker/history/newest_cursor.h"

/* If all the topics are finished and nothing is left to send, the answer is 204, which stops an
 * EventSource from reconnecting. */
static void answer(struct exchange *exchange, const struct subscriber *subscriber)
{
    struct log_tail *log_tail = exchange->worker->log_tail;
    bool is_over = log_tail_poll(log_tail, LOG_TAIL_REQUEST_BUDGET) == LOG_TAIL_CAUGHT_UP &&
                   log_tail_is_over(log_tail, &subscriber->options);
    struct response head;
    response_start_event_stream(&head, is_over ? 204 : 200, &exchange->cors);
    if (is_over)
        exchange_respond(exchange, &head);
    else
        exchange_open_stream(exchange, &head, subscriber);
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
    struct subscriber subscriber;
    struct response refusal;
    if (events_check_subscribe(&check, &query, &subscriber, &refusal)) {
        subscriber.options.cursor = newest_cursor(log_tail_reader(exchange->worker->log_tail),
                                                  query.cursors.values, query.cursors.count);
        answer(exchange, &subscriber);
    } else {
        exchange_respond(exchange, &refusal);
    }
    events_query_free(&query);
}

const struct handler events_subscribe_handler = {
    .match = events_match_path,
    .methods = "GET, HEAD",
    .head = on_head,
    .opens_streams = true,
};
