#include "worker/api/events/subscribe.h"

#include "base/model/sse_encode.h"
#include "base/util/clock.h"
#include "shm/streams/stream_id.h"
#include "worker/api/publish_to_master.h"
#include "worker/history/log_tail.h"
#include "worker/net/accept.h"
#include "worker/net/socket_io.h"
#include "worker/stream/limits.h"
#include "worker/stream/send.h"

#include <time.h>

/* Enough to reach the log's end, unless the worker has been stopped for a while. */
#define POLL_ENTRIES 65536

static void answer_health(struct worker *worker, struct route *route)
{
    const char *trouble = NULL;
    if (worker->draining)
        trouble = "the broker is stopping";
    else if (forwards_master_silence_ms(worker) >= worker->config->liveness.stuck_after_ms)
        trouble = "the master process has been silent for longer than liveness.stuck_after";
    else if (log_tail_poll(worker->log_tail, POLL_ENTRIES) == LOG_TAIL_FAILED)
        trouble = "this worker cannot read the event log";

    if (trouble) {
        struct error error;
        error_set(&error, ERROR_UNAVAILABLE, "%s", trouble);
        response_error(&route->response, &error, &route->cors);
    } else {
        response_healthy(&route->response, &route->cors);
    }
    route->kind = ROUTE_RESPOND;
}

static void answer_subscription(struct worker *worker, struct route *route)
{
    bool over = log_tail_poll(worker->log_tail, POLL_ENTRIES) == LOG_TAIL_CAUGHT_UP &&
                log_tail_is_over(worker->log_tail, &route->subscribe_options);
    response_event_stream(&route->response, over ? 204 : 200, &route->cors);
    if (over || route->head_only)
        route->kind = ROUTE_RESPOND;
}

void serve_decide(struct connection *connection, const struct request *request, struct route *route)
{
    const struct socket_identity *socket = connection->socket;
    struct route_source source = {.listener = connection->listener,
                                  .is_unix = socket->family == AF_UNIX};
    if (!source.is_unix)
        source.ip = socket->peer_ip;
    router_decide(connection->worker->router, request, &source, clock_wall_ms(), route);
    if (route->kind == ROUTE_HEALTH)
        answer_health(connection->worker, route);
    else if (route->kind == ROUTE_SUBSCRIBE)
        answer_subscription(connection->worker, route);
}

/* Leaves the opening bytes in the streams' scratch buffer. */
static bool subscribe(struct worker *worker, struct stream *stream, struct stream_handle handle,
                      const struct route *route)
{
    uint64_t now_ms = clock_monotonic_ms();
    if (route->expires_ms)
        stream->expires_ms =
            now_ms + min_u64(clock_since(route->expires_ms, clock_wall_ms()), UINT64_MAX / 2) + 1;
    char id[STREAM_ID_BYTES];
    stream_id_format(worker->serial, handle, id);
    struct buffer *opening = &worker->streams->scratch;
    buffer_clear(opening);
    /* Clients keep the last retry that they were told, so each opening undoes a farewell's jitter.
     */
    sse_append_retry(opening, worker->config->retry_ms);
    stream->subscription = subscription_open(worker->log_tail, &route->subscribe_options,
                                             handle.index, text_from(id), now_ms, opening);
    return stream->subscription != NULL;
}

static void shed_without_slot(struct worker *worker, const struct route *route,
                              const struct transport_ops *ops, void *transport)
{
    struct buffer *farewell = &worker->streams->scratch;
    buffer_clear(farewell);
    deliver_append_farewell(worker, REASON_OVERLOADED, route->subscribe_options.control, farewell);
    counter_add(&worker->counters->sheds, 1);
    ops->send(transport, buffer_text(farewell));
    ops->finish(transport);
}

void serve_subscribe(struct connection *connection, const struct route *route,
                     enum stream_protocol protocol, bool holds_descriptor,
                     const struct transport_ops *ops, void *transport, struct stream_handle *handle)
{
    struct worker *worker = connection->worker;
    io_identify(connection->fd, connection->socket);
    struct stream_identity identity = {.socket = *connection->socket,
                                       .protocol = protocol,
                                       .tls = connection->tls != NULL,
                                       .forwarded = route->forwarded,
                                       .client = route->client,
                                       .subject = route->subject};
    struct stream *stream = stream_open(worker, &identity, route->subscribe_options.selectors,
                                        route->subscribe_options.selector_count, handle);
    if (!stream) {
        *handle = (struct stream_handle){.index = STREAM_TABLE_MAX_SLOTS};
        shed_without_slot(worker, route, ops, transport);
        return;
    }
    stream->ops = ops;
    stream->transport = transport;
    stream->control = route->subscribe_options.control;

    /* Shedding is a 200 and a farewell, because an error status stops an EventSource for good. */
    if (worker->draining || (holds_descriptor && acceptor_is_nearly_full(worker)) ||
        !stream_limits_admit(worker, stream) || !subscribe(worker, stream, *handle, route)) {
        counter_add(&worker->counters->sheds, 1);
        stream_raise(worker, stream, ON_END,
                     worker->draining ? REASON_SHUTDOWN : REASON_OVERLOADED);
        return;
    }
    stream_raise(worker, stream, ON_READY, REASON_NONE);
    stream_send_opening(worker, stream);
}

struct text serve_date(void)
{
    static char date[32];
    static time_t formatted;
    time_t now = time(NULL);
    struct tm parts;
    if (now != formatted && gmtime_r(&now, &parts) &&
        strftime(date, sizeof date, "%a, %d %b %Y %T GMT", &parts) > 0)
        formatted = now;
    return text_from(date);
}
