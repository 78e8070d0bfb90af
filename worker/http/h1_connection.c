#include "worker/http/h1_connection.h"

#include "worker/api/events/subscribe.h"
#include "worker/api/publish_to_master.h"
#include "worker/http/h1_parse.h"
#include "worker/http/h1_stream.h"
#include "worker/http/h2_session.h"

#include <stdlib.h>

/* Past either of these the connection reads no more until its replies have left. */
#define MAX_OWED_REPLIES 256
#define MAX_UNSENT_BYTES ((size_t)64 << 10)

enum phase {
    AT_HEAD,
    IN_BODY,
    AT_END, /* no further request will be read */
};

/* How a response is framed. */
struct framing {
    bool is_http10;
    bool keep_alive;
    bool head_only;
    bool streams;
};

/* A response that is owed. Replies leave in the order of their requests. */
struct reply {
    struct list link;
    struct connection *connection;
    struct forward *forward; /* NULL once `bytes` holds the response */
    struct framing framing;
    struct buffer bytes;
};

struct session {
    struct buffer input; /* received, and not yet consumed */
    uint32_t scanned;
    enum phase phase;
    bool is_first; /* no request has been read yet */
    bool is_idle;  /* nothing of the next request has come */
    bool is_held;  /* the next request waits for earlier replies to leave */
    bool input_ended;
    bool closes_after; /* this request */
    struct h1_body body;
    struct reply *uploading; /* whose body this is; NULL to discard the body */
    struct list replies;
    size_t owed;
};

static void append_header(struct buffer *out, struct text name, struct text value)
{
    buffer_append_text(out, name);
    buffer_append_text(out, TEXT(": "));
    buffer_append_text(out, value);
    buffer_append_text(out, TEXT("\r\n"));
}

static void render(const struct response *response, struct framing framing, struct buffer *out)
{
    buffer_append_text(out, TEXT("HTTP/1.1 "));
    buffer_append_decimal(out, (uint64_t)response->status);
    buffer_append_text(out, TEXT(" "));
    buffer_append_text(out, response_reason_phrase(response->status));
    buffer_append_text(out, TEXT("\r\n"));
    append_header(out, TEXT("Date"), serve_date());
    for (size_t i = 0; i < response->header_count; i++)
        append_header(out, response->headers[i].name, response->headers[i].value);

    if (framing.streams && !framing.is_http10) {
        buffer_append_text(out, TEXT("Transfer-Encoding: chunked\r\n"));
    } else if (!framing.streams && response->status != 204 &&
               (response->body_length > 0 || !framing.head_only)) {
        buffer_append_text(out, TEXT("Content-Length: "));
        buffer_append_decimal(out, response->body_length);
        buffer_append_text(out, TEXT("\r\n"));
    }
    if (!framing.keep_alive)
        buffer_append_text(out, TEXT("Connection: close\r\n"));
    else if (framing.is_http10)
        buffer_append_text(out, TEXT("Connection: keep-alive\r\n"));
    buffer_append_text(out, TEXT("\r\n"));
    if (!framing.head_only)
        buffer_append(out, response->body, response->body_length);
}

static struct reply *owe_reply(struct connection *connection, struct framing framing)
{
    struct session *session = connection->session;
    struct reply *reply = malloc(sizeof *reply);
    if (!reply) {
        connection_close(connection, REASON_OVERLOADED);
        return NULL;
    }
    *reply = (struct reply){.connection = connection, .framing = framing};
    list_append(&session->replies, &reply->link);
    session->owed++;
    return reply;
}

static void free_reply(struct session *session, struct reply *reply)
{
    list_remove(&reply->link);
    session->owed--;
    forward_cancel(reply->forward);
    buffer_free(&reply->bytes);
    free(reply);
}

/* A forward_answered. */
static void pay_reply(void *owner, const struct response *response)
{
    struct reply *reply = owner;
    struct connection *connection = reply->connection;
    struct session *session = connection->session;
    bool is_next = session->replies.next == &reply->link;
    render(response, reply->framing, is_next ? connection_output(connection) : &reply->bytes);
    reply->forward = NULL;
    if (reply->bytes.failed)
        connection_close(connection, REASON_OVERLOADED);
    list_for_each (node, &session->replies) {
        struct reply *first = container_of(node, struct reply, link);
        if (first->forward)
            break;
        buffer_append_text(connection_output(connection), buffer_text(&first->bytes));
        free_reply(session, first);
    }
    connection_schedule(connection);
}

static void respond(struct connection *connection, const struct response *response,
                    struct framing framing)
{
    struct reply *reply = owe_reply(connection, framing);
    if (reply)
        pay_reply(reply, response);
}

/* For faults after which the next request cannot be found. */
static void refuse_and_close(struct connection *connection, const struct error *error)
{
    struct session *session = connection->session;
    struct reply *uploading = session->uploading;
    if (uploading) {
        uploading->framing.keep_alive = false;
        forward_refuse(uploading->forward, error);
    } else if (session->phase == AT_HEAD) {
        struct response response;
        response_error(&response, error, NULL);
        respond(connection, &response, (struct framing){0});
    }
    session->uploading = NULL;
    session->phase = AT_END;
    connection_schedule(connection);
}

static void release(struct connection *connection)
{
    struct session *session = connection->session;
    if (!session)
        return;
    list_for_each (node, &session->replies)
        free_reply(session, container_of(node, struct reply, link));
    buffer_free(&session->input);
    free(session);
    connection->session = NULL;
}

static void become_stream(struct connection *connection, const struct route *route, bool is_http10)
{
    struct session *session = connection->session;
    render(&route->response, (struct framing){.is_http10 = is_http10, .streams = true},
           connection_output(connection));
    if (connection->closed)
        return;
    /* The route borrows from the input. */
    struct buffer input = session->input;
    session->input = (struct buffer){0};
    release(connection);
    h1_stream_begin(connection, route, is_http10);
    buffer_free(&input);
}

static void begin_publish(struct connection *connection, const struct route *route,
                          struct framing framing)
{
    struct session *session = connection->session;
    struct reply *reply = owe_reply(connection, framing);
    if (reply && !(reply->forward = forward_begin(connection->worker, route, pay_reply, reply)))
        connection_close(connection, REASON_OVERLOADED);
    session->uploading = reply;
}

/* False if the request has to wait, or the connection has moved on. */
static bool begin_request(struct connection *connection, const struct h1_head *head)
{
    struct session *session = connection->session;
    struct route route;
    serve_decide(connection, &head->request, &route);
    session->is_held =
        session->owed > 0 && (route.kind == ROUTE_SUBSCRIBE || head->expects_continue);
    if (session->is_held)
        return false;
    if (route.kind == ROUTE_SUBSCRIBE) {
        become_stream(connection, &route, head->is_http10);
        return false;
    }

    /* Whether a refused client still sends the body that it offered cannot be known. */
    bool body_in_doubt = head->expects_continue && route.kind != ROUTE_PUBLISH;
    struct framing framing = {.is_http10 = head->is_http10,
                              .keep_alive = head->keep_alive && !body_in_doubt &&
                                            !connection->worker->draining,
                              .head_only = route.head_only};
    session->closes_after = !framing.keep_alive;
    session->phase = body_in_doubt ? AT_END : IN_BODY;
    session->is_first = false;
    session->scanned = 0;
    h1_body_start(&session->body, head);
    connection_start_request_timer(connection, false);
    if (route.kind == ROUTE_PUBLISH)
        begin_publish(connection, &route, framing);
    else
        respond(connection, &route.response, framing);

    if (head->expects_continue && !body_in_doubt &&
        head->content_length <= connection->worker->config->limits.event_bytes) {
        buffer_append_text(connection_output(connection), TEXT("HTTP/1.1 100 Continue\r\n\r\n"));
        connection_schedule(connection);
    }
    return true;
}

static bool must_hold(const struct connection *connection)
{
    const struct session *session = connection->session;
    return session->owed >= MAX_OWED_REPLIES ||
           connection_unsent_bytes(connection) > MAX_UNSENT_BYTES ||
           (session->owed > 0 && forwards_are_congested(connection->worker));
}

/* The steps return false when nothing more can be done with the input now. */
static bool step_head(struct connection *connection, struct text *input)
{
    struct session *session = connection->session;
    session->is_held = must_hold(connection);
    if (input->length == 0 || session->is_held)
        return false;
    if (session->is_idle && !session->is_first)
        connection_start_request_timer(connection, false);
    session->is_idle = false;

    struct h1_head head;
    struct error error;
    enum h1_progress progress = h1_parse_head(
        *input, connection->worker->config->limits.header_bytes, &session->scanned, &head, &error);
    if (progress == H1_REFUSED)
        refuse_and_close(connection, &error);
    if (progress != H1_DONE)
        return false;
    session->scanned = 0;
    if (!begin_request(connection, &head))
        return false;
    *input = text_skip(*input, head.length);
    return true;
}

static bool step_body(struct connection *connection, struct text *input)
{
    struct session *session = connection->session;
    struct reply *uploading = session->uploading;
    struct text piece = {0};
    struct error error;
    enum h1_progress progress = h1_parse_body(
        &session->body, input, connection->worker->config->limits.event_bytes, &piece, &error);
    if (progress == H1_REFUSED ||
        (uploading && !forward_append(uploading->forward, piece, &error))) {
        refuse_and_close(connection, &error);
        return false;
    }
    if (progress == H1_MORE)
        return input->length > 0;

    session->uploading = NULL;
    session->phase = session->closes_after ? AT_END : AT_HEAD;
    session->is_idle = true;
    if (uploading)
        forward_submit(uploading->forward);
    return true;
}

static bool is_h1(const struct connection *connection)
{
    return connection->protocol == &h1_protocol && !connection->closed;
}

/* Decides what the connection waits for, after each change. */
static void settle(struct connection *connection)
{
    struct session *session = connection->session;
    if (session->input_ended && !session->is_held && session->phase != AT_END) {
        struct error error;
        error_set(&error, ERROR_BAD_REQUEST, "the connection was closed in mid-request");
        if (session->is_idle)
            session->phase = AT_END;
        else
            refuse_and_close(connection, &error);
    }
    if (session->phase == AT_END && session->owed == 0) {
        connection_finish(connection);
        return;
    }
    connection_pause(connection,
                     session->is_held || session->input_ended || session->phase == AT_END);
    bool clients_turn = session->phase != AT_END && !session->is_idle && !session->is_held;
    if (clients_turn && connection->deadline_ms == UINT64_MAX)
        connection_start_request_timer(connection, false);
    else if (!clients_turn && session->owed > 0)
        connection_set_deadline(connection, UINT64_MAX);
    else if (!clients_turn)
        connection_start_request_timer(connection, true);
}

/* `input` is either the session's buffer, or fresh bytes while that is empty. */
static void consume(struct connection *connection, struct text input, bool buffered)
{
    struct session *session = connection->session;
    for (bool more = true; more && is_h1(connection) && session->phase != AT_END;)
        more = session->phase == AT_HEAD ? step_head(connection, &input)
                                         : step_body(connection, &input);
    if (!is_h1(connection))
        return;

    if (input.length == 0 || session->phase == AT_END)
        buffer_free(&session->input);
    else if (buffered)
        buffer_consume(&session->input, session->input.length - input.length);
    else
        buffer_append_text(&session->input, input);
    if (session->input.failed)
        connection_close(connection, REASON_OVERLOADED);
    else
        settle(connection);
}

static void become_h2(struct connection *connection, struct text input)
{
    struct session *session = connection->session;
    struct buffer buffered = session->input;
    session->input = (struct buffer){0};
    release(connection);
    h2_session_begin(connection);
    if (!connection->closed)
        connection->protocol->received(connection, input);
    buffer_free(&buffered);
}

static struct session *session_of(struct connection *connection)
{
    if (connection->session)
        return connection->session;
    struct session *session = connection->session = malloc(sizeof *session);
    if (!session) {
        connection_close(connection, REASON_OVERLOADED);
        return NULL;
    }
    *session = (struct session){.is_first = true, .is_idle = true};
    list_init(&session->replies);
    return session;
}

static void on_received(struct connection *connection, struct text bytes)
{
    /* Enough of the preface to tell, and no more than its first line. */
    const struct text preface = TEXT("PRI * HTTP/2.0");
    struct session *session = session_of(connection);
    if (!session)
        return;
    bool buffered = session->input.length > 0;
    if (buffered) {
        buffer_append_text(&session->input, bytes);
        bytes = buffer_text(&session->input);
    }
    if (session->is_first && !connection->tls && text_starts_with(bytes, preface))
        become_h2(connection, bytes);
    else
        consume(connection, bytes, buffered);
}

static void on_half_closed(struct connection *connection)
{
    struct session *session = connection->session;
    if (!session) {
        connection_close(connection, REASON_CLIENT_CLOSED);
        return;
    }
    session->input_ended = true;
    settle(connection);
}

static void on_proceed(struct connection *connection)
{
    struct session *session = connection->session;
    if (!session)
        return;
    connection_write(connection);
    if (connection->closed)
        return;
    if (session->is_held)
        consume(connection, buffer_text(&session->input), true);
    else
        settle(connection);
}

static void on_timed_out(struct connection *connection)
{
    struct session *session = connection->session;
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

static void on_drain(struct connection *connection)
{
    struct session *session = connection->session;
    if (!session || session->owed == 0)
        connection_start_request_timer(connection, true);
}

const struct protocol h1_protocol = {
    .received = on_received,
    .half_closed = on_half_closed,
    .timed_out = on_timed_out,
    .drain = on_drain,
    .proceed = on_proceed,
    .release = release,
};
