#include "worker/api/events/subscribe.h"

#include "base/model/sse_encode.h"
#include "base/util/clock.h"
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
    else if (feed_poll(worker->feed, POLL_ENTRIES) == FEED_FAILED)
        trouble = "this worker cannot read the event log";

    if (trouble) {
        struct problem problem;
        problem_set(&problem, PROBLEM_UNAVAILABLE, "%s", trouble);
        response_problem(&route->response, &problem, &route->cors);
    } else {
        response_healthy(&route->response, &route->cors);
    }
    route->kind = ROUTE_RESPOND;
}

static void answer_subscription(struct worker *worker, struct route *route)
{
    bool over = feed_poll(worker->feed, POLL_ENTRIES) == FEED_CAUGHT_UP &&
                feed_is_over(worker->feed, &route->interest);
    response_event_stream(&route->response, over ? 204 : 200, &route->cors);
    if (over || route->head_only)
        route->kind = ROUTE_RESPOND;
}

void serve_decide(struct conn *conn, const struct request *request, struct route *route)
{
    const struct socket_identity *socket = conn->socket;
    struct route_source source = {.listener = conn->listener, .is_unix = socket->family == AF_UNIX};
    if (!source.is_unix)
        source.ip = socket->peer_ip;
    router_decide(conn->worker->router, request, &source, clock_wall_ms(), route);
    if (route->kind == ROUTE_HEALTH)
        answer_health(conn->worker, route);
    else if (route->kind == ROUTE_SUBSCRIBE)
        answer_subscription(conn->worker, route);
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
    stream->subscription = subscription_open(worker->feed, &route->interest, handle.index,
                                             text_from(id), now_ms, opening);
    return stream->subscription != NULL;
}

static void shed_without_slot(struct worker *worker, const struct route *route,
                              const struct transport_ops *ops, void *transport)
{
    struct buffer *farewell = &worker->streams->scratch;
    buffer_clear(farewell);
    deliver_append_farewell(worker, REASON_OVERLOADED, route->interest.control, farewell);
    slab_count(&worker->counters->sheds, 1);
    ops->send(transport, buffer_text(farewell));
    ops->finish(transport);
}

void serve_subscribe(struct conn *conn, const struct route *route, enum stream_protocol protocol,
                     bool holds_descriptor, const struct transport_ops *ops, void *transport,
                     struct stream_handle *handle)
{
    struct worker *worker = conn->worker;
    io_identify(conn->fd, conn->socket);
    struct stream_identity identity = {.socket = *conn->socket,
                                       .protocol = protocol,
                                       .tls = conn->tls != NULL,
                                       .forwarded = route->forwarded,
                                       .client = route->client,
                                       .subject = route->subject};
    struct stream *stream = stream_open(worker, &identity, route->interest.selectors,
                                        route->interest.selector_count, handle);
    if (!stream) {
        *handle = (struct stream_handle){.index = SLAB_MAX_SLOTS};
        shed_without_slot(worker, route, ops, transport);
        return;
    }
    stream->ops = ops;
    stream->transport = transport;
    stream->control = route->interest.control;

    /* Shedding is a 200 and a farewell, because an error status stops an EventSource for good. */
    if (worker->draining || (holds_descriptor && acceptor_is_nearly_full(worker)) ||
        !quota_admit(worker, stream) || !subscribe(worker, stream, *handle, route)) {
        slab_count(&worker->counters->sheds, 1);
        stream_raise(worker, stream, ON_END,
                     worker->draining ? REASON_SHUTDOWN : REASON_OVERLOADED);
        return;
    }
    stream_raise(worker, stream, ON_READY, REASON_NONE);
    deliver_opening(worker, stream);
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
