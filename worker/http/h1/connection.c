/* An HTTP/1 connection between requests and responses.
 *
 * The connection reads a head, passes it to the request's handler, and then reads the body. It goes
 * on to the next pipelined request without waiting for the answer, and h1/response_queue.c keeps
 * the answers in order.
 *
 * The connection is "held" while it has to leave its input unread: see must_hold_head and
 * step_body. on_proceed tries the input again after each response and after a pause.
 *
 * When a request becomes a stream, the session is freed and h1/stream.c takes over. That can happen
 * inside a handler's callback, so check is_h1 before using the session after one. */
#include "worker/http/h1/connection.h"

#include "worker/http/cors.h"
#include "worker/http/exchange.h"
#include "worker/http/h1/parse.h"
#include "worker/http/h1/response_queue.h"
#include "worker/http/h1/stream.h"
#include "worker/http/h2/session.h"
#include "worker/http/refusal_notes.h"
#include "worker/net/tls_io.h"

#include <stdlib.h>

/* Past either limit, the connection reads no more requests until responses have been written. */
#define MAX_QUEUED_RESPONSES 256
#define MAX_UNSENT_BYTES ((size_t)64 << 10)

enum phase {
    AT_HEAD,
    IN_LONG_HEAD, /* it is over the limit, and is read only to find its Origin */
    IN_HEAD_CALLBACK,
    IN_BODY,
    AT_END, /* no further request will be read */
};

struct session {
    struct buffer input; /* received, but not yet parsed */
    uint32_t scanned;    /* for h1_parse_head */
    enum phase phase;
    bool is_first; /* no request has been read yet */
    bool is_idle;  /* no byte of the next request has arrived */
    bool is_held;
    bool input_ended;
    bool is_last;      /* the connection closes after the current request */
    bool line_is_over; /* in a long head: the request line alone is over the limit */
    struct h1_origin_search origin_search;
    struct h1_body body;
    /* The unanswered request whose body is arriving. While it is NULL, the body is discarded. */
    struct queued_response *receiving;
    struct response_queue queue;
};

static bool is_h1(const struct connection *connection)
{
    return connection->protocol == &h1_protocol && !connection->closed;
}

static void free_session(struct connection *connection)
{
    struct session *session = connection_session(connection);
    if (!session)
        return;
    response_queue_free(&session->queue);
    buffer_free(&session->input);
    free(session);
    connection_requests(connection)->session = NULL;
}

/* The request is answered before its end. If only its head has been read, the body is discarded and
 * the connection stays usable. That is not possible after "Expect: 100-continue", since the client
 * may or may not send the body. An answer in the middle of the body stops the upload by closing. */
static void stop_receiving(struct session *session)
{
    if (session->phase != IN_HEAD_CALLBACK || session->receiving->expects_continue) {
        session->receiving->framing.keep_alive = false;
        session->phase = AT_END;
    }
    session->receiving = NULL;
}

static void complete_response(void *owner, const struct response *response, bool head_only)
{
    struct queued_response *queued = owner;
    struct session *session = connection_session(queued->connection);
    if (session->receiving == queued)
        stop_receiving(session);
    queued->framing.head_only = head_only;
    response_queue_answer(&session->queue, queued, response);
}

static bool begin_stream(void *owner, const struct response *head, struct transport *out)
{
    struct queued_response *queued = owner;
    struct connection *connection = queued->connection;
    const struct h1_framing framing = {.is_http10 = queued->framing.is_http10, .streams = true};
    queued->exchange = NULL;
    h1_response_append(head, framing, connection_output(connection));
    free_session(connection);
    return h1_stream_begin(connection, framing.is_http10, out);
}

static void begin_hold(void *owner, struct transport *out)
{
    const struct queued_response *queued = owner;
    out->protocol = queued->framing.is_http10 ? PROTOCOL_HTTP10 : PROTOCOL_HTTP11;
    out->holds_descriptor = true;
    connection_schedule(queued->connection);
}

/* The exchange that is a stream's transport, or NULL. It is always alone in the queue. */
static struct exchange *held_exchange(const struct session *session)
{
    const struct queued_response *first = session ? response_queue_first(&session->queue) : NULL;
    return first && first->exchange && first->exchange->is_held ? first->exchange : NULL;
}

static void on_pause_changed(void *owner)
{
    connection_schedule(((struct queued_response *)owner)->connection);
}

static const struct exchange_ops exchange_ops = {
    .respond = complete_response,
    .begin_stream = begin_stream,
    .begin_hold = begin_hold,
    .pause_changed = on_pause_changed,
};

/* Answers a head that never reached a handler, and reads no further request. */
static void answer_bad_head(struct connection *connection, const struct error *error,
                            struct text origin)
{
    struct session *session = connection_session(connection);
    struct cors_grant cors = cors_grant_for(connection->worker->config, origin);
    struct response response;
    response_error(&response, error, &cors);
    refusal_notes_bad_head(connection, error);
    struct queued_response *queued =
        response_queue_add(&session->queue, connection, (struct h1_framing){0});
    if (queued)
        complete_response(queued, &response, false);
    if (response.body.failed)
        connection_close(connection, REASON_OVERLOADED);
    buffer_free(&response.body);
    session->phase = AT_END;
}

static void refuse_long_head(struct connection *connection, struct text origin)
{
    const struct session *session = connection_session(connection);
    struct error error;
    request_refuse_size(&error, session->line_is_over,
                        connection->worker->config->limits.header_bytes);
    answer_bad_head(connection, &error, origin);
}

/* A page can read the refusal only if that names the page's origin. The Origin header of a long
 * head may be still to come, so the refusal waits for it, if it could make a difference. */
static void refuse_head(struct connection *connection, const struct error *error,
                        struct text *input)
{
    struct session *session = connection_session(connection);
    struct text origin;
    session->line_is_over = error->code == ERROR_TARGET_TOO_LONG;
    bool is_long = session->line_is_over || error->code == ERROR_HEAD_TOO_LARGE;
    if (!h1_find_origin(&session->origin_search, input, &origin) && is_long &&
        cors_grant_for(connection->worker->config, TEXT_ABSENT).varies)
        session->phase = IN_LONG_HEAD;
    else
        answer_bad_head(connection, error, origin);
}

/* For errors after which the start of the next request cannot be found. */
static void refuse_and_close(struct connection *connection, const struct error *error)
{
    struct session *session = connection_session(connection);
    struct text unfinished_head = buffer_text(&session->input);
    if (session->receiving)
        exchange_fail(session->receiving->exchange, error);
    else if (session->phase == AT_HEAD)
        refuse_head(connection, error, &unfinished_head);
    else if (session->phase == IN_LONG_HEAD)
        refuse_long_head(connection, TEXT_ABSENT);
    session->phase = AT_END;
    connection_schedule(connection);
}

static void begin_request(struct connection *connection, const struct h1_head *head,
                          const struct handler *handler)
{
    struct session *session = connection_session(connection);
    const struct h1_framing framing = {
        .is_http10 = head->is_http10,
        .keep_alive = head->keep_alive && !worker_is_closing_connections(connection->worker)};
    struct queued_response *queued = response_queue_add(&session->queue, connection, framing);
    if (queued)
        queued->exchange = exchange_new(connection, &head->request, handler, &exchange_ops, queued);
    if (!queued || !queued->exchange) {
        connection_close(connection, REASON_OVERLOADED);
        return;
    }
    queued->expects_continue = head->expects_continue;
    queued->may_stream = handler->opens_streams;
    session->receiving = queued;
    session->is_last = !framing.keep_alive;
    session->is_first = false;
    session->phase = IN_HEAD_CALLBACK;
    exchange_receive_head(queued->exchange, &head->request);
    if (!is_h1(connection) || session->phase == AT_END)
        return;

    session->phase = IN_BODY;
    h1_body_start(&session->body, head);
    connection_await(connection, AWAITED_REST_OF_REQUEST);
    if (head->expects_continue &&
        head->content_length <= session->receiving->exchange->max_body_bytes) {
        buffer_append_text(connection_output(connection), TEXT("HTTP/1.1 100 Continue\r\n\r\n"));
        connection_schedule(connection);
    }
}

static bool must_hold_head(const struct connection *connection)
{
    const struct session *session = connection_session(connection);
    if (connection_unsent_bytes(connection) > MAX_UNSENT_BYTES)
        return true;
    if (session->queue.length == 0)
        return false;
    return session->queue.length >= MAX_QUEUED_RESPONSES ||
           response_queue_first(&session->queue)->may_stream ||
           connection->worker->routes->is_congested(connection->worker);
}

/* The step_ functions consume from *input, and return false if they can do no more for now. */
static bool step_head(struct connection *connection, struct text *input)
{
    struct session *session = connection_session(connection);
    const struct worker *worker = connection->worker;
    session->is_held = must_hold_head(connection);
    if (session->is_held || h1_is_before_request(*input))
        return false;
    if (session->is_idle && !session->is_first)
        connection_await(connection, AWAITED_REST_OF_REQUEST);
    session->is_idle = false;

    struct h1_head head;
    struct error error;
    enum h1_progress progress = h1_parse_head(*input, worker->config->limits.header_bytes,
                                              &session->scanned, &head, &error);
    if (progress == H1_REFUSED)
        refuse_head(connection, &error, input);
    if (progress != H1_DONE)
        return false;
    session->scanned = 0;

    /* A stream's head and "100 Continue" bypass the queue, so they have to wait until it is empty.
     * The head stays in the input, and is parsed again then. */
    const struct handler *handler = worker->routes->find(worker->config, &head.request);
    session->is_held =
        session->queue.length > 0 && (handler->opens_streams || head.expects_continue);
    if (session->is_held)
        return false;
    *input = text_skip(*input, head.length);
    begin_request(connection, &head, handler);
    return true;
}

static bool step_long_head(struct connection *connection, struct text *input)
{
    struct session *session = connection_session(connection);
    uint64_t limit = connection->worker->config->limits.header_bytes;
    struct text origin;
    if (h1_find_origin(&session->origin_search, input, &origin) ||
        session->origin_search.consumed > limit + REQUEST_HEAD_SLACK_BYTES)
        refuse_long_head(connection, origin);
    return false;
}

static void end_request(struct session *session)
{
    struct queued_response *receiving = session->receiving;
    session->receiving = NULL;
    session->phase = session->is_last ? AT_END : AT_HEAD;
    session->is_idle = true;
    if (receiving)
        exchange_receive_end(receiving->exchange);
}

static bool step_body(struct connection *connection, struct text *input)
{
    struct session *session = connection_session(connection);
    struct exchange *exchange = session->receiving ? session->receiving->exchange : NULL;
    session->is_held = exchange && exchange->paused;
    if (session->is_held)
        return false;
    uint64_t max_bytes =
        exchange ? exchange->max_body_bytes : connection->worker->config->limits.event_bytes;
    struct text piece;
    struct error error;
    enum h1_progress progress = h1_parse_body(&session->body, input, max_bytes, &piece, &error);
    if (progress == H1_REFUSED) {
        refuse_and_close(connection, &error);
        return false;
    }
    if (exchange && piece.length > 0)
        exchange_receive_body(exchange, piece);
    if (!is_h1(connection) || session->phase == AT_END)
        return false;
    if (progress == H1_MORE)
        return input->length > 0;
    end_request(session);
    return true;
}

/* Runs after each change: closes the connection if it is done, and otherwise decides whether to
 * read from it and which deadline applies. */
static void update_connection(struct connection *connection)
{
    struct session *session = connection_session(connection);
    /* As with any stream, the socket is read so that the client is seen to leave. */
    if (held_exchange(session) && session->input_ended) {
        connection_close(connection, REASON_CLIENT_CLOSED);
        return;
    }
    bool stays_read = held_exchange(session) && session->input.length == 0;
    if (session->receiving && session->receiving->exchange->paused)
        session->is_held = true;
    if (session->input_ended && !session->is_held && session->phase != AT_END) {
        struct error error;
        error_set(&error, ERROR_BAD_REQUEST, "the connection was closed in mid-request");
        if (session->is_idle)
            session->phase = AT_END;
        else
            refuse_and_close(connection, &error);
    }
    if (session->phase == AT_END && session->queue.length == 0) {
        connection_finish(connection);
        return;
    }
    connection_pause(connection, !stays_read && (session->is_held || session->input_ended ||
                                                 session->phase == AT_END));
    bool awaits_client = session->phase != AT_END && !session->is_idle && !session->is_held &&
                         !(session->receiving && session->receiving->exchange->times_body);
    if (awaits_client && connection_requests(connection)->deadline_ms == UINT64_MAX)
        connection_await(connection, AWAITED_REST_OF_REQUEST);
    else if (!awaits_client && session->queue.length > 0)
        connection_set_deadline(connection, UINT64_MAX);
    else if (!awaits_client)
        connection_await(connection, session->is_first || session->is_held ? AWAITED_FIRST_REQUEST
                                                                           : AWAITED_NEXT_REQUEST);
}

static void become_h2(struct connection *connection, struct text input)
{
    free_session(connection);
    h2_session_begin(connection);
    if (!connection->closed)
        connection->protocol->received(connection, input);
}

/* Returns the part of the input that could not be handled yet. */
static struct text parse_input(struct connection *connection, struct text input)
{
    struct session *session = connection_session(connection);
    /* This is enough of HTTP/2's preface to recognise it, and no more than its first line. */
    if (session->is_first && !connection->tls && text_starts_with(input, TEXT("PRI * HTTP/2.0")))
        become_h2(connection, input);
    for (bool more = true; more && is_h1(connection) && session->phase != AT_END;)
        more = session->phase == AT_HEAD        ? step_head(connection, &input)
               : session->phase == IN_LONG_HEAD ? step_long_head(connection, &input)
                                                : step_body(connection, &input);
    return is_h1(connection) && session->phase != AT_END ? input : TEXT("");
}

/* Parses the buffered input followed by `fresh`, which is copied only if some of it must wait. */
static void consume(struct connection *connection, struct text fresh)
{
    struct session *session = connection_session(connection);
    /* A request borrows from the buffer, which must therefore outlive a session that is freed. */
    struct buffer buffered = session->input;
    session->input = (struct buffer){0};
    if (buffered.length == 0) {
        buffer_append_text(&buffered, parse_input(connection, fresh));
    } else {
        buffer_append_text(&buffered, fresh);
        size_t left = parse_input(connection, buffer_text(&buffered)).length;
        buffer_consume(&buffered, buffered.length - left);
    }
    if (buffered.failed)
        connection_close(connection, REASON_OVERLOADED);
    if (is_h1(connection) && buffered.length > 0)
        session->input = buffered;
    else
        buffer_free(&buffered);
    if (is_h1(connection))
        update_connection(connection);
}

static void on_received(struct connection *connection, struct text bytes)
{
    if (!connection_session(connection)) {
        struct session *session = malloc(sizeof *session);
        if (!session) {
            connection_close(connection, REASON_OVERLOADED);
            return;
        }
        *session = (struct session){.is_first = true, .is_idle = true};
        response_queue_init(&session->queue);
        connection_requests(connection)->session = session;
    }
    consume(connection, bytes);
}

static void on_tls_ready(struct connection *connection)
{
    if (text_equals(tls_io_alpn(connection->tls), TEXT("h2")))
        h2_session_begin(connection);
}

static void on_half_closed(struct connection *connection)
{
    struct session *session = connection_session(connection);
    if (!session) {
        connection_close(connection, REASON_CLIENT_CLOSED);
        return;
    }
    session->input_ended = true;
    update_connection(connection);
}

static void on_proceed(struct connection *connection)
{
    struct session *session = connection_session(connection);
    if (!session)
        return;
    connection_write(connection);
    if (connection->closed)
        return;
    if (session->is_held)
        consume(connection, TEXT(""));
    else
        update_connection(connection);
}

static void on_timed_out(struct connection *connection)
{
    struct session *session = connection_session(connection);
    if (!session || session->is_idle || session->is_held) {
        connection_close(connection, REASON_NONE);
        return;
    }
    struct error error;
    error_set(&error, ERROR_TIMEOUT,
              "the request's %s did not arrive within limits.request_timeout",
              session->phase == AT_HEAD ? "head" : "body");
    refuse_and_close(connection, &error);
}

static void on_closing(struct connection *connection, enum end_reason reason)
{
    struct exchange *held = held_exchange(connection_session(connection));
    if (held)
        held->cancel_reason = reason;
}

static void on_drain(struct connection *connection)
{
    struct session *session = connection_session(connection);
    if (!session || session->queue.length == 0)
        connection_await(connection, AWAITED_FIRST_REQUEST);
}

const struct protocol h1_protocol = {
    .tls_ready = on_tls_ready,
    .received = on_received,
    .half_closed = on_half_closed,
    .timed_out = on_timed_out,
    .drain = on_drain,
    .closing = on_closing,
    .proceed = on_proceed,
    .release = free_session,
};
