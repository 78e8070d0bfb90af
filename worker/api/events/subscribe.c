/* GET /events: subscribes to topics, and answers with an event stream.
 *
 * The status depends on the topics' rows, which may have to come from the disk. The request is then
 * handled again shortly, with all of its checks. If that goes on for too long, the stream is
 * opened, and ends by itself if its topics are finished. */
#include "shm/operator_pass.h"
#include "worker/api/authorize_later.h"
#include "worker/api/events/check.h"
#include "worker/api/router.h"
#include "worker/history/log_tail.h"
#include "worker/history/newest_cursor.h"
#include "worker/http/waiting.h"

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

static void on_head(struct exchange *exchange, const struct request *request)
{
    struct log_tail *log_tail = exchange->worker->log_tail;
    struct events_check check = events_check_for(exchange, request);
    check.has_pass = operator_pass_is_valid(exchange->worker->worker_load, request_bearer(request));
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
    if (is_allowed || subscriber.must_retry) {
        subscriber.options.cursor =
            newest_cursor(log_tail_reader(log_tail), query.cursors.values, query.cursors.count);
        if (!is_allowed || find_status(log_tail, &query, &subscriber.options, &status) ||
            !exchange_retry_soon(exchange, request))
            answer(exchange, status, &subscriber);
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
