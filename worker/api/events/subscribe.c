/* GET /events: subscribes to topics, and answers with an event stream.
 *
 * The status depends on the topics' rows, which may have to come from the disk. The handler then
 * keeps a copy of the request, and handles it again shortly, with all of its checks. */
#include "base/os/loop.h"
#include "shm/operator_pass.h"
#include "worker/api/authorize_later.h"
#include "worker/api/events/check.h"
#include "worker/api/router.h"
#include "worker/history/log_tail.h"
#include "worker/history/newest_cursor.h"

#include <stdlib.h>

#define RETRY_MS 5
/* After this many tries the stream is opened. It ends by itself if its topics are finished. */
#define MAX_TRIES 400

/* The exchange's state while it waits. */
struct waiting {
    struct request *request;
    struct event *timer;
    unsigned tries;
};

static void free_waiting(struct waiting *waiting)
{
    if (!waiting)
        return;
    if (waiting->timer)
        event_free(waiting->timer);
    free(waiting->request);
    free(waiting);
}

static void handle(struct exchange *exchange, const struct request *request);

static void on_retry(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct exchange *exchange = context;
    handle(exchange, ((struct waiting *)exchange->state)->request);
}

/* Returns false if the request may not wait any longer, or memory runs out. */
static bool try_again_later(struct exchange *exchange, const struct request *request)
{
    struct waiting *waiting = exchange->state;
    if (!waiting) {
        waiting = exchange->state = calloc(1, sizeof *waiting);
        if (!waiting || !(waiting->request = request_copy(request)) ||
            !(waiting->timer = evtimer_new(exchange->worker->base, on_retry, exchange)))
            return false;
    }
    return ++waiting->tries < MAX_TRIES && loop_set_timer(waiting->timer, RETRY_MS);
}

/* The answer is 204, which stops an EventSource from reconnecting, if all the topics are finished
 * and nothing is left to send. Returns false if the topic index cannot answer yet. */
static bool find_status(struct log_tail *log_tail, const struct events_query *query,
                        const struct subscribe_options *options, int *status)
{
    bool is_known = true, is_over = false;
    if ((query->missing_is_204 && !log_tail_knows_topic(log_tail, options, &is_known)) ||
        (is_known && !log_tail_is_over(log_tail, options, &is_over)))
        return false;
    *status = is_over || !is_known ? 204 : 200;
    return true;
}

static void answer(struct exchange *exchange, int status, const struct subscriber *subscriber)
{
    struct response head;
    response_start_event_stream(&head, status, &exchange->cors);
    head.omits_close = subscriber->options.encoder->needs_whole_topics;
    if (status == 204)
        exchange_respond(exchange, &head);
    else
        exchange_open_stream(exchange, &head, subscriber);
}

static void handle(struct exchange *exchange, const struct request *request)
{
    struct log_tail *log_tail = exchange->worker->log_tail;
    const struct events_check check = {
        .auth = exchange->worker->auth,
        .request = request,
        .cors = &exchange->cors,
        .listener = exchange->listener,
        .wall_ms = clock_wall_ms(),
        .answer = exchange->auth_answer,
        .has_pass = operator_pass_is_valid(exchange->worker->worker_load, request_bearer(request)),
    };
    struct events_query query;
    struct subscriber subscriber;
    struct response refusal;
    int status = 200;
    bool is_allowed = events_check_subscribe(&check, &query, &subscriber, &refusal);
    if (!is_allowed && refusal.status == 401 &&
        auth_can_ask_application(exchange, request, query.token)) {
        if (auth_ask_application(exchange, request, subscriber.options.selectors,
                                 subscriber.options.selector_count)) {
            buffer_free(&refusal.body);
            events_query_free(&query);
            return;
        }
        subscriber.must_retry = true;
    }
    if (subscriber.must_retry)
        buffer_free(&refusal.body);
    bool gets_stream = is_allowed || subscriber.must_retry;
    if (gets_stream)
        subscriber.options.cursor =
            newest_cursor(log_tail_reader(log_tail), query.cursors.values, query.cursors.count);
    if (!is_allowed || find_status(log_tail, &query, &subscriber.options, &status) ||
        !try_again_later(exchange, request)) {
        /* Answering frees the exchange, and the subscriber borrows from the waiting request. */
        struct waiting *waiting = exchange->state;
        if (gets_stream)
            answer(exchange, status, &subscriber);
        else
            exchange_respond(exchange, &refusal);
        free_waiting(waiting);
    }
    events_query_free(&query);
}

static void on_abort(struct exchange *exchange)
{
    free_waiting(exchange->state);
}

const struct handler events_subscribe_handler = {
    .match = events_match_path,
    .methods = "GET, HEAD",
    .head = handle,
    .abort = on_abort,
    .opens_streams = true,
};
