/* Receives an HTTP/2 request through nghttp2's callbacks, passes it to its handler as an exchange,
 * and submits the response. h2/stream.c sends the response's data. */
#include "worker/http/h2/request.h"

#include "base/util/clock.h"
#include "worker/fault_injection.h"
#include "worker/http/cors.h"
#include "worker/http/exchange.h"
#include "worker/http/h2/guard.h"
#include "worker/http/h2/stream.h"
#include "worker/http/refusal_notes.h"

#include <stdlib.h>

struct h2_request *h2_request_find(struct h2_session *session, int32_t id)
{
    return nghttp2_session_get_stream_user_data(session->library, id);
}

static void start_deadline(struct h2_request *request)
{
    struct connection *connection = request->session->connection;
    if (request->exchange && request->exchange->times_body) {
        request->deadline_ms = UINT64_MAX;
        return;
    }
    request->deadline_ms =
        clock_monotonic_ms() + connection->worker->config->limits.request_timeout_ms;
    connection_set_deadline_no_later_than(connection, request->deadline_ms);
}

/* The exchange has been answered or cancelled. */
static void forget_exchange(struct h2_request *request)
{
    request->session->unanswered -= request->exchange && request->has_end;
    request->exchange = NULL;
}

void h2_request_free(struct h2_request *request)
{
    struct h2_session *session = request->session;
    struct exchange *exchange = request->exchange;
    forget_exchange(request);
    exchange_cancel(exchange);
    h2_stream_drop_pending(request);
    list_remove(&request->link);
    free(request);
    if (list_is_empty(&session->requests))
        session->idle_ms = clock_monotonic_ms();
}

void h2_request_check(struct h2_request *request, int status)
{
    if (status != 0)
        request->session->close_reason = REASON_OVERLOADED;
    connection_schedule(request->session->connection);
}

void h2_request_reset(struct h2_request *request, uint32_t code)
{
    h2_stream_drop_pending(request);
    request->ends = false;
    request->deadline_ms = UINT64_MAX;
    h2_request_check(request, nghttp2_submit_rst_stream(request->session->library,
                                                        NGHTTP2_FLAG_NONE, request->id, code));
}

static nghttp2_nv header_of(struct text name, struct text value)
{
    return (nghttp2_nv){(uint8_t *)name.bytes, (uint8_t *)value.bytes, name.length, value.length,
                        NGHTTP2_NV_FLAG_NONE};
}

static void submit_head(struct h2_request *request, const struct response *response, bool has_data)
{
    char status[DECIMAL_BYTES], length[DECIMAL_BYTES];
    nghttp2_nv headers[RESPONSE_MAX_HEADERS + 3];
    size_t count = 0;
    headers[count++] = header_of(TEXT(":status"), text_decimal((uint64_t)response->status, status));
    headers[count++] = header_of(TEXT("date"), response_date());
    for (size_t i = 0; i < response->header_count; i++)
        headers[count++] = header_of(response->headers[i].name, response->headers[i].value);
    if (response->body.length > 0)
        headers[count++] =
            header_of(TEXT("content-length"), text_decimal(response->body.length, length));
    uint8_t flags = has_data ? NGHTTP2_FLAG_NONE : NGHTTP2_FLAG_END_STREAM;
    h2_request_check(request, nghttp2_submit_headers(request->session->library, flags, request->id,
                                                     NULL, headers, count, NULL));
}

/* Lets the client send as much again as it sent while the body was paused. */
static void reopen_window(struct h2_request *request)
{
    if (request->paused_bytes == 0)
        return;
    h2_request_check(request, nghttp2_session_consume_stream(request->session->library, request->id,
                                                             request->paused_bytes));
    request->paused_bytes = 0;
}

static void respond(void *owner, const struct response *response, bool head_only)
{
    struct h2_request *request = owner;
    bool has_data = response->body.length > 0 && !head_only;
    forget_exchange(request);
    reopen_window(request);
    if (has_data) {
        h2_stream_send(request, buffer_text(&response->body));
        request->ends = true;
    }
    /* If memory ran out, the connection is closing, and a head would promise a body that is lost.
     */
    if (!response->body.failed && !request->lost_bytes)
        submit_head(request, response, has_data);
    start_deadline(request);
}

static bool begin_stream(void *owner, const struct response *head, struct transport *out)
{
    struct h2_request *request = owner;
    forget_exchange(request);
    /* Streams take turns, whatever priorities the client asks for, so that none starves another. */
    nghttp2_extpri round_robin = {.urgency = NGHTTP2_EXTPRI_DEFAULT_URGENCY, .inc = 1};
    h2_request_check(request, nghttp2_is_fatal(nghttp2_session_change_extpri_stream_priority(
                                  request->session->library, request->id, &round_robin, 1)));
    submit_head(request, head, true);
    h2_stream_begin(request, out);
    return true;
}

static void begin_hold(void *owner, struct transport *out)
{
    const struct h2_request *request = owner;
    out->protocol = PROTOCOL_H2;
    out->holds_descriptor = request->session->streams == 0;
}

static void on_pause_changed(void *owner)
{
    struct h2_request *request = owner;
    if (request->exchange->paused) {
        request->deadline_ms = UINT64_MAX;
    } else if (!request->has_end) {
        reopen_window(request);
        start_deadline(request);
    }
}

static const struct exchange_ops exchange_ops = {
    .respond = respond,
    .begin_stream = begin_stream,
    .begin_hold = begin_hold,
    .pause_changed = on_pause_changed,
};

static void begin_exchange(struct h2_request *request, struct request *head, bool expects_continue)
{
    const struct worker *worker = h2_request_worker(request);
    request->exchange =
        exchange_new(request->session->connection, head, worker->routes->find(worker->config, head),
                     &exchange_ops, request);
    if (!request->exchange) {
        h2_request_check(request, NGHTTP2_ERR_NOMEM);
        return;
    }
    start_deadline(request);
    exchange_receive_head(request->exchange, head);
    if (request->exchange && request->exchange->times_body)
        request->deadline_ms = UINT64_MAX;
    nghttp2_nv status = header_of(TEXT(":status"), TEXT("100"));
    if (request->exchange && expects_continue)
        h2_request_check(request,
                         nghttp2_submit_headers(request->session->library, NGHTTP2_FLAG_NONE,
                                                request->id, NULL, &status, 1, NULL));
}

static void on_head(struct h2_request *request)
{
    struct h2_session *session = request->session;
    struct request head = {.target = TEXT("")};
    bool expects_continue = false;
    struct error error;
    request->has_head = true;
    uint64_t limit = h2_request_worker(request)->config->limits.header_bytes;
    if (h2_head_has_failed(&session->head)) {
        h2_request_check(request, NGHTTP2_ERR_NOMEM);
    } else if (h2_head_read(&session->head, limit, &head, &expects_continue, &error)) {
        begin_exchange(request, &head, expects_continue);
    } else {
        struct cors_grant cors = cors_grant_for(h2_request_worker(request)->config,
                                                request_header(&head, TEXT("origin")));
        struct response response;
        response_error(&response, &error, &cors);
        refusal_notes_bad_head(session->connection, &error);
        respond(request, &response, text_equals(head.method, TEXT("HEAD")));
        buffer_free(&response.body);
    }
    h2_head_free(&session->head);
}

static bool ends_stream(const nghttp2_frame *frame)
{
    return (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
           (frame->hd.flags & NGHTTP2_FLAG_END_STREAM);
}

void h2_request_frame_received(struct h2_session *session, const nghttp2_frame *frame)
{
    struct h2_request *request = h2_request_find(session, frame->hd.stream_id);
    if (!request)
        return;
    if (frame->hd.type == NGHTTP2_RST_STREAM && !FAULT(drop_h2_close))
        h2_stream_detach(request, REASON_H2_RESET);
    if (frame->hd.type == NGHTTP2_HEADERS && !request->has_head)
        on_head(request);
    if (ends_stream(frame) && request->exchange) {
        request->has_end = true;
        session->unanswered++;
        request->deadline_ms = UINT64_MAX;
        exchange_receive_end(request->exchange);
    }
}

void h2_request_frame_sent(struct h2_session *session, const nghttp2_frame *frame)
{
    struct h2_request *request =
        ends_stream(frame) ? h2_request_find(session, frame->hd.stream_id) : NULL;
    if (request && request->has_stream) {
        h2_stream_detach(request, REASON_NONE);
        /* The deadline frees the request if the client never ends its own side. */
        start_deadline(request);
    }
}

static int on_begin_headers(nghttp2_session *library, const nghttp2_frame *frame, void *context)
{
    struct h2_session *session = context;
    h2_head_begin(&session->head);
    if (frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;
    struct h2_request *request = malloc(sizeof *request);
    if (!request ||
        nghttp2_session_set_stream_user_data(library, frame->hd.stream_id, request) != 0) {
        free(request);
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    *request = (struct h2_request){.session = session, .id = frame->hd.stream_id};
    h2_guard_note_opened(session, request->id);
    list_append(&session->requests, &request->link);
    start_deadline(request);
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
    if (!h2_head_count_field(&session->head, name, value, limit)) {
        h2_guard_cut(session, NGHTTP2_ENHANCE_YOUR_CALM,
                     "a request's head is far over limits.header_bytes");
        return NGHTTP2_ERR_CALLBACK_FAILURE;
    }
    if (frame->headers.cat == NGHTTP2_HCAT_REQUEST)
        h2_head_store_field(&session->head, name, value, limit);
    return 0;
}

/* Consuming bytes lets the client send more. A paused body keeps only its own window closed, so
 * that the other requests can go on. h2_requests_open_window consumes for the connection. */
static int on_data(nghttp2_session *library, uint8_t flags, int32_t id, const uint8_t *bytes,
                   size_t length, void *context)
{
    (void)flags;
    struct h2_session *session = context;
    struct h2_request *request = h2_request_find(session, id);
    session->withheld_bytes += length;
    if (request && request->exchange)
        exchange_receive_body(request->exchange, (struct text){(const char *)bytes, length});
    if (request && request->exchange && request->exchange->paused)
        request->paused_bytes += length;
    else if (nghttp2_session_consume_stream(library, id, length) != 0)
        return NGHTTP2_ERR_CALLBACK_FAILURE;
    return 0;
}

void h2_requests_open_window(struct h2_session *session)
{
    const struct worker *worker = session->connection->worker;
    if (session->withheld_bytes == 0)
        return;
    bool was_held = session->is_held;
    session->is_held = session->unanswered > 0 && worker->routes->is_congested(worker);
    if (session->is_held)
        return;
    if (nghttp2_session_consume_connection(session->library, session->withheld_bytes) != 0)
        session->close_reason = REASON_OVERLOADED;
    session->withheld_bytes = 0;
    if (!was_held)
        return;
    list_for_each (node, &session->requests) {
        struct h2_request *request = container_of(node, struct h2_request, link);
        if (request->exchange && request->deadline_ms != UINT64_MAX)
            start_deadline(request);
    }
}

static int on_close(nghttp2_session *library, int32_t id, uint32_t code, void *session)
{
    (void)library, (void)code;
    struct h2_request *request = h2_request_find(session, id);
    if (!request || (request->has_stream && FAULT(drop_h2_close)))
        return 0;
    /* The stream has already been detached if the client reset it or it ended normally. If it is
     * still attached, nghttp2 has reset it for a protocol error. */
    h2_stream_detach(request, REASON_PROTOCOL_ERROR);
    h2_request_free(request);
    return 0;
}

void h2_request_set_callbacks(nghttp2_session_callbacks *callbacks)
{
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
}

static void expire(struct h2_request *request)
{
    struct error error;
    error_set(&error, ERROR_TIMEOUT,
              "the request's body did not arrive within limits.request_timeout");
    if (!request->has_head)
        /* No other frame may arrive until this header block ends, so close the connection. */
        request->session->close_reason = REASON_PROTOCOL_ERROR;
    else if (request->exchange && request->session->is_held)
        /* The client is waiting for the broker, not the other way round. */
        start_deadline(request);
    else if (request->exchange)
        exchange_fail(request->exchange, &error);
    else
        h2_request_reset(request, request->pending ? NGHTTP2_CANCEL : NGHTTP2_NO_ERROR);
}

uint64_t h2_requests_expire(struct h2_session *session, uint64_t now_ms)
{
    uint64_t next_ms = UINT64_MAX;
    list_for_each (node, &session->requests) {
        struct h2_request *request = container_of(node, struct h2_request, link);
        if (now_ms >= request->deadline_ms)
            expire(request);
        next_ms = min_u64(next_ms, request->deadline_ms);
    }
    return next_ms;
}

void h2_requests_free(struct h2_session *session)
{
    list_for_each (node, &session->requests)
        h2_request_free(container_of(node, struct h2_request, link));
    h2_head_free(&session->head);
}
