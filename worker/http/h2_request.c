#include "worker/http/h2_request.h"

#include "base/util/binary_codec.h"
#include "base/util/clock.h"
#include "worker/api/events/subscribe.h"
#include "worker/api/publish_to_master.h"
#include "worker/fault_injection.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* What a header line costs in HTTP/1 besides its name and value, so that one limit fits both. */
#define HEADER_OVERHEAD_BYTES 4
/* A head this far over the limit is not even read to its end. */
#define HEAD_SLACK_BYTES ((size_t)256 << 10)

struct exchange {
    struct list link, sending;
    struct h2_session *session;
    struct forward *forward; /* a publish that is not yet answered */
    struct buffer pending;
    uint64_t deadline_ms; /* UINT64_MAX while a stream or a forward has its own */
    uint64_t progress_ms; /* when `pending` last moved */
    struct stream_handle stream;
    int32_t id;
    uint32_t taken; /* of `pending` */
    bool has_head : 1;
    bool has_stream : 1;
    bool stalled : 1;
    bool ends : 1; /* after `pending` */
};

static struct worker *worker_of(const struct exchange *exchange)
{
    return exchange->session->connection->worker;
}

static struct exchange *find(struct h2_session *session, int32_t id)
{
    return nghttp2_session_get_stream_user_data(session->library, id);
}

static void start_deadline(struct exchange *exchange)
{
    struct connection *connection = exchange->session->connection;
    exchange->deadline_ms =
        clock_monotonic_ms() + connection->worker->config->limits.request_timeout_ms;
    connection_set_deadline(connection, min_u64(connection->deadline_ms, exchange->deadline_ms));
}

static void drop_pending(struct exchange *exchange)
{
    counter_add(&worker_of(exchange)->counters->unsent_bytes, -(int64_t)exchange->pending.length);
    buffer_free(&exchange->pending);
    exchange->taken = 0;
    list_remove(&exchange->sending);
}

static void forget_stream(struct exchange *exchange)
{
    exchange->session->streams -= exchange->has_stream;
    exchange->has_stream = false;
}

static void let_go(struct exchange *exchange, enum end_reason reason)
{
    if (exchange->has_stream)
        transport_closed(worker_of(exchange), exchange->stream, reason);
    forget_stream(exchange);
}

static void free_exchange(struct exchange *exchange)
{
    struct h2_session *session = exchange->session;
    forward_cancel(exchange->forward);
    drop_pending(exchange);
    list_remove(&exchange->link);
    free(exchange);
    if (list_is_empty(&session->requests))
        session->idle_ms = clock_monotonic_ms();
}

/* nghttp2 fails to queue a frame only when memory runs out. */
static void check(struct exchange *exchange, int status)
{
    if (status != 0)
        exchange->session->close_reason = REASON_OVERLOADED;
    connection_schedule(exchange->session->connection);
}

static void reset(struct exchange *exchange, uint32_t code)
{
    drop_pending(exchange);
    exchange->ends = false;
    exchange->deadline_ms = UINT64_MAX;
    check(exchange, nghttp2_submit_rst_stream(exchange->session->library, NGHTTP2_FLAG_NONE,
                                              exchange->id, code));
}

static void report_wait(struct exchange *exchange)
{
    const struct h2_session *session = exchange->session;
    const struct connection *connection = session->connection;
    enum stream_cause cause = connection->wait_cause;
    uint64_t since_ms = connection->progress_ms;
    bool is_held = exchange->stalled && cause != CAUSE_UNACKNOWLEDGED;
    if (is_held &&
        nghttp2_session_get_stream_remote_window_size(session->library, exchange->id) <= 0) {
        cause = CAUSE_H2_WINDOW;
        since_ms = exchange->progress_ms;
    } else if (is_held && nghttp2_session_get_remote_window_size(session->library) <= 0) {
        /* Streams take turns at the connection's window, so the progress of one counts for all. */
        cause = CAUSE_H2_WINDOW;
        since_ms = max_u64(exchange->progress_ms, session->progress_ms);
    } else if (cause == CAUSE_NONE && session->pinged_ms) {
        cause = CAUSE_UNACKNOWLEDGED;
        since_ms = session->pinged_ms;
    }
    if (exchange->has_stream)
        transport_waits(connection->worker, exchange->stream, cause, since_ms);
}

static ssize_t read_pending(nghttp2_session *library, int32_t id, uint8_t *to, size_t room,
                            uint32_t *flags, nghttp2_data_source *source, void *session)
{
    (void)library, (void)source;
    struct exchange *exchange = find(session, id);
    if (!exchange)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    struct text rest = text_skip(buffer_text(&exchange->pending), exchange->taken);
    if (rest.length == 0 && !exchange->ends)
        return NGHTTP2_ERR_DEFERRED;

    size_t length = min_u64(rest.length, room);
    memcpy(to, rest.bytes, length);
    exchange->taken += length;
    if (exchange->stalled)
        exchange->progress_ms = exchange->session->progress_ms = clock_monotonic_ms();
    if (length < rest.length)
        return (ssize_t)length;

    drop_pending(exchange);
    if (exchange->ends)
        *flags |= NGHTTP2_DATA_FLAG_EOF;
    if (exchange->stalled && exchange->has_stream) {
        exchange->stalled = false;
        report_wait(exchange);
        transport_flushed(worker_of(exchange), exchange->stream);
    }
    return (ssize_t)length;
}

static void send_bytes(void *transport, struct text bytes)
{
    struct exchange *exchange = transport;
    struct h2_session *session = exchange->session;
    buffer_append_text(&exchange->pending, bytes);
    check(exchange, exchange->pending.failed);
    if (exchange->pending.failed)
        return;
    counter_add(&worker_of(exchange)->counters->unsent_bytes, (int64_t)bytes.length);
    if (list_is_empty(&exchange->sending))
        list_append(&session->sending, &exchange->sending);
    /* It also refuses when the data was not deferred, which is no fault. */
    check(exchange, nghttp2_is_fatal(nghttp2_session_resume_data(session->library, exchange->id)));
}

static void finish_bytes(void *transport)
{
    struct exchange *exchange = transport;
    exchange->ends = true;
    send_bytes(exchange, TEXT(""));
}

/* nghttp2_session_find_stream would still find a stream that was reset. */
static bool is_gone(void *transport)
{
    struct exchange *exchange = transport;
    return nghttp2_session_get_stream_remote_close(exchange->session->library, exchange->id) < 0;
}

static void abort_stream(void *transport)
{
    struct exchange *exchange = transport;
    forget_stream(exchange);
    connection_schedule(exchange->session->connection);
    if (is_gone(exchange))
        free_exchange(exchange);
    else
        reset(exchange, NGHTTP2_CANCEL);
}

static const struct transport_ops transport_ops = {
    .send = send_bytes, .finish = finish_bytes, .abort = abort_stream, .is_gone = is_gone};

static nghttp2_nv header_of(struct text name, struct text value)
{
    return (nghttp2_nv){(uint8_t *)name.bytes, (uint8_t *)value.bytes, name.length, value.length,
                        NGHTTP2_NV_FLAG_NONE};
}

static void submit_head(struct exchange *exchange, const struct response *response, bool has_data)
{
    char status[16], length[24];
    (void)snprintf(status, sizeof status, "%d", response->status);
    (void)snprintf(length, sizeof length, "%zu", response->body_length);
    nghttp2_nv headers[RESPONSE_MAX_HEADERS + 3];
    size_t count = 0;
    headers[count++] = header_of(TEXT(":status"), text_from(status));
    headers[count++] = header_of(TEXT("date"), serve_date());
    for (size_t i = 0; i < response->header_count; i++)
        headers[count++] = header_of(response->headers[i].name, response->headers[i].value);
    if (response->body_length > 0)
        headers[count++] = header_of(TEXT("content-length"), text_from(length));
    nghttp2_data_provider data = {.read_callback = read_pending};
    check(exchange, nghttp2_submit_response(exchange->session->library, exchange->id, headers,
                                            count, has_data ? &data : NULL));
}

static void respond(struct exchange *exchange, const struct response *response, bool head_only)
{
    bool has_data = response->body_length > 0 && !head_only;
    submit_head(exchange, response, has_data);
    if (has_data) {
        send_bytes(exchange, (struct text){response->body, response->body_length});
        exchange->ends = true;
    }
    start_deadline(exchange);
}

/* A forward_answered. */
static void on_published(void *owner, const struct response *response)
{
    struct exchange *exchange = owner;
    exchange->forward = NULL;
    respond(exchange, response, false);
}

static void begin_stream(struct exchange *exchange, const struct route *route)
{
    struct h2_session *session = exchange->session;
    /* Streams take turns, whatever priorities the client asks for: none may starve its siblings. */
    nghttp2_extpri turns = {.urgency = NGHTTP2_EXTPRI_DEFAULT_URGENCY, .inc = 1};
    check(exchange, nghttp2_is_fatal(nghttp2_session_change_extpri_stream_priority(
                        session->library, exchange->id, &turns, 1)));
    submit_head(exchange, &route->response, true);
    exchange->deadline_ms = UINT64_MAX;
    exchange->has_stream = true;
    serve_subscribe(session->connection, route, PROTOCOL_H2, session->streams++ == 0,
                    &transport_ops, exchange, &exchange->stream);
}

static void begin_publish(struct exchange *exchange, const struct route *route,
                          bool expects_continue)
{
    exchange->forward = forward_begin(worker_of(exchange), route, on_published, exchange);
    check(exchange, !exchange->forward);
    start_deadline(exchange);
    nghttp2_nv go_on = header_of(TEXT(":status"), TEXT("100"));
    if (expects_continue)
        check(exchange, nghttp2_submit_headers(exchange->session->library, NGHTTP2_FLAG_NONE,
                                               exchange->id, NULL, &go_on, 1, NULL));
}

static bool read_head(const struct h2_session *session, struct request *request,
                      bool *expects_continue, struct error *error)
{
    uint64_t limit = session->connection->worker->config->limits.header_bytes;
    if (session->head_bytes > limit || session->head.failed || session->cookies.failed)
        return error_set(error, ERROR_HEAD_TOO_LARGE,
                         "the request's head is larger than the %" PRIu64
                         " bytes of limits.header_bytes",
                         limit);
    for (struct binary_reader head = {.rest = buffer_text(&session->head)}; head.rest.length > 0;) {
        struct text name = binary_get_text(&head);
        struct text value = binary_get_text(&head);
        if (text_equals(name, TEXT(":method")))
            request->method = value;
        else if (text_equals(name, TEXT(":path")))
            request->target = value;
        else if (text_equals(name, TEXT("expect")))
            *expects_continue = text_equals_folded(value, TEXT("100-continue"));
        else if (!request_add_header(request, name, value, error))
            return false;
    }
    return session->cookies.length == 0 ||
           request_add_header(request, TEXT("cookie"), buffer_text(&session->cookies), error);
}

static void on_head(struct exchange *exchange)
{
    struct h2_session *session = exchange->session;
    struct request request = {.target = TEXT("")};
    bool expects_continue = false;
    struct error error;
    struct route route;
    exchange->has_head = true;
    if (read_head(session, &request, &expects_continue, &error)) {
        serve_decide(session->connection, &request, &route);
    } else {
        route = (struct route){.kind = ROUTE_RESPOND,
                               .head_only = text_equals(request.method, TEXT("HEAD"))};
        response_error(&route.response, &error, NULL);
    }
    if (route.kind == ROUTE_SUBSCRIBE)
        begin_stream(exchange, &route);
    else if (route.kind == ROUTE_PUBLISH)
        begin_publish(exchange, &route, expects_continue);
    else
        respond(exchange, &route.response, route.head_only);
    buffer_free(&session->head);
    buffer_free(&session->cookies);
}

static bool ends_stream(const nghttp2_frame *frame)
{
    return (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
           (frame->hd.flags & NGHTTP2_FLAG_END_STREAM);
}

void h2_request_frame_received(struct h2_session *session, const nghttp2_frame *frame)
{
    struct exchange *exchange = find(session, frame->hd.stream_id);
    if (!exchange)
        return;
    if (frame->hd.type == NGHTTP2_RST_STREAM && !FAULT(drop_h2_close))
        let_go(exchange, REASON_H2_RESET);
    if (frame->hd.type == NGHTTP2_HEADERS && !exchange->has_head)
        on_head(exchange);
    if (ends_stream(frame) && exchange->forward) {
        exchange->deadline_ms = UINT64_MAX;
        forward_submit(exchange->forward);
    }
}

void h2_request_frame_sent(struct h2_session *session, const nghttp2_frame *frame)
{
    struct exchange *exchange = ends_stream(frame) ? find(session, frame->hd.stream_id) : NULL;
    if (exchange && exchange->has_stream) {
        let_go(exchange, REASON_NONE);
        /* For a client that never ends its own side. */
        start_deadline(exchange);
    }
}

static int on_begin_headers(nghttp2_session *library, const nghttp2_frame *frame, void *context)
{
    struct h2_session *session = context;
    buffer_clear(&session->head);
    buffer_clear(&session->cookies);
    session->head_bytes = 0;
    if (frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;
    struct exchange *exchange = malloc(sizeof *exchange);
    if (!exchange ||
        nghttp2_session_set_stream_user_data(library, frame->hd.stream_id, exchange) != 0) {
        free(exchange);
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    *exchange = (struct exchange){.session = session, .id = frame->hd.stream_id};
    list_init(&exchange->sending);
    list_append(&session->requests, &exchange->link);
    start_deadline(exchange);
    return 0;
}

static int on_header(nghttp2_session *library, const nghttp2_frame *frame,
                     const uint8_t *name_bytes, size_t name_length, const uint8_t *value_bytes,
                     size_t value_length, uint8_t flags, void *context)
{
    (void)library, (void)flags;
    struct h2_session *session = context;
    struct text name = {(const char *)name_bytes, name_length};
    struct text value = {(const char *)value_bytes, value_length};
    uint64_t limit = session->connection->worker->config->limits.header_bytes;
    session->head_bytes += name.length + value.length + HEADER_OVERHEAD_BYTES;
    if (session->head_bytes > limit + HEAD_SLACK_BYTES)
        return NGHTTP2_ERR_CALLBACK_FAILURE;
    if (session->head_bytes > limit || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;

    if (text_equals(name, TEXT("cookie"))) {
        if (session->cookies.length > 0)
            buffer_append_text(&session->cookies, TEXT("; "));
        buffer_append_text(&session->cookies, value);
    } else {
        binary_put_text(&session->head, name);
        binary_put_text(&session->head, value);
    }
    return 0;
}

static int on_data(nghttp2_session *library, uint8_t flags, int32_t id, const uint8_t *bytes,
                   size_t length, void *session)
{
    (void)library, (void)flags;
    struct exchange *exchange = find(session, id);
    struct error error;
    if (exchange && exchange->forward &&
        !forward_append(exchange->forward, (struct text){(const char *)bytes, length}, &error))
        forward_refuse(exchange->forward, &error);
    return 0;
}

static int on_close(nghttp2_session *library, int32_t id, uint32_t code, void *session)
{
    (void)library, (void)code;
    struct exchange *exchange = find(session, id);
    if (!exchange || (exchange->has_stream && FAULT(drop_h2_close)))
        return 0;
    /* Resets and orderly ends have let go already: this is nghttp2 resetting it for a fault. */
    let_go(exchange, REASON_PROTOCOL_ERROR);
    free_exchange(exchange);
    return 0;
}

void h2_request_set_callbacks(nghttp2_session_callbacks *callbacks)
{
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
}

void h2_streams_report_stalls(struct h2_session *session)
{
    list_for_each (node, &session->sending) {
        struct exchange *exchange = container_of(node, struct exchange, sending);
        if (exchange->has_stream && !exchange->stalled) {
            exchange->stalled = true;
            exchange->progress_ms = clock_monotonic_ms();
            transport_stalled(worker_of(exchange), exchange->stream);
        }
        report_wait(exchange);
    }
}

void h2_streams_report_waits(struct h2_session *session)
{
    list_for_each (node, &session->requests)
        report_wait(container_of(node, struct exchange, link));
}

static void expire(struct exchange *exchange)
{
    struct error error;
    error_set(&error, ERROR_TIMEOUT,
              "the request's body did not arrive within limits.request_timeout");
    if (!exchange->has_head)
        /* Nothing else may come on the connection until this header block ends. */
        exchange->session->close_reason = REASON_PROTOCOL_ERROR;
    else if (exchange->forward)
        forward_refuse(exchange->forward, &error);
    else
        reset(exchange, exchange->pending.length > 0 ? NGHTTP2_CANCEL : NGHTTP2_NO_ERROR);
}

uint64_t h2_requests_expire(struct h2_session *session, uint64_t now_ms)
{
    uint64_t next_ms = UINT64_MAX;
    list_for_each (node, &session->requests) {
        struct exchange *exchange = container_of(node, struct exchange, link);
        if (now_ms >= exchange->deadline_ms)
            expire(exchange);
        next_ms = min_u64(next_ms, exchange->deadline_ms);
    }
    return next_ms;
}

void h2_streams_detach(struct h2_session *session, enum end_reason reason)
{
    list_for_each (node, &session->requests)
        let_go(container_of(node, struct exchange, link), reason);
}

void h2_requests_free(struct h2_session *session)
{
    list_for_each (node, &session->requests)
        free_exchange(container_of(node, struct exchange, link));
    buffer_free(&session->head);
    buffer_free(&session->cookies);
}
