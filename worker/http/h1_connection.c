#include "worker/http/h1_connection.h"

#include "worker/api/events/subscribe.h"
#include "worker/api/publish_to_master.h"
#include "worker/http/h1_parse_head.h"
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
    struct conn *conn;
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
    struct http1_body body;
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

static struct reply *owe_reply(struct conn *conn, struct framing framing)
{
    struct session *session = conn->session;
    struct reply *reply = malloc(sizeof *reply);
    if (!reply) {
        conn_close(conn, REASON_OVERLOADED);
        return NULL;
    }
    *reply = (struct reply){.conn = conn, .framing = framing};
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
    struct conn *conn = reply->conn;
    struct session *session = conn->session;
    bool is_next = session->replies.next == &reply->link;
    render(response, reply->framing, is_next ? conn_output(conn) : &reply->bytes);
    reply->forward = NULL;
    if (reply->bytes.failed)
        conn_close(conn, REASON_OVERLOADED);
    list_for_each (node, &session->replies) {
        struct reply *first = container_of(node, struct reply, link);
        if (first->forward)
            break;
        buffer_append_text(conn_output(conn), buffer_text(&first->bytes));
        free_reply(session, first);
    }
    conn_schedule(conn);
}

static void respond(struct conn *conn, const struct response *response, struct framing framing)
{
    struct reply *reply = owe_reply(conn, framing);
    if (reply)
        pay_reply(reply, response);
}

/* For faults after which the next request cannot be found. */
static void refuse_and_close(struct conn *conn, const struct problem *problem)
{
    struct session *session = conn->session;
    struct reply *uploading = session->uploading;
    if (uploading) {
        uploading->framing.keep_alive = false;
        forward_refuse(uploading->forward, problem);
    } else if (session->phase == AT_HEAD) {
        struct response response;
        response_problem(&response, problem, NULL);
        respond(conn, &response, (struct framing){0});
    }
    session->uploading = NULL;
    session->phase = AT_END;
    conn_schedule(conn);
}

static void release(struct conn *conn)
{
    struct session *session = conn->session;
    if (!session)
        return;
    list_for_each (node, &session->replies)
        free_reply(session, container_of(node, struct reply, link));
    buffer_free(&session->input);
    free(session);
    conn->session = NULL;
}

static void become_stream(struct conn *conn, const struct route *route, bool is_http10)
{
    struct session *session = conn->session;
    render(&route->response, (struct framing){.is_http10 = is_http10, .streams = true},
           conn_output(conn));
    if (conn->closed)
        return;
    /* The route borrows from the input. */
    struct buffer input = session->input;
    session->input = (struct buffer){0};
    release(conn);
    http1_stream_begin(conn, route, is_http10);
    buffer_free(&input);
}

static void begin_publish(struct conn *conn, const struct route *route, struct framing framing)
{
    struct session *session = conn->session;
    struct reply *reply = owe_reply(conn, framing);
    if (reply && !(reply->forward = forward_begin(conn->worker, route, pay_reply, reply)))
        conn_close(conn, REASON_OVERLOADED);
    session->uploading = reply;
}

/* False if the request has to wait, or the connection has moved on. */
static bool begin_request(struct conn *conn, const struct http1_head *head)
{
    struct session *session = conn->session;
    struct route route;
    serve_decide(conn, &head->request, &route);
    session->is_held =
        session->owed > 0 && (route.kind == ROUTE_SUBSCRIBE || head->expects_continue);
    if (session->is_held)
        return false;
    if (route.kind == ROUTE_SUBSCRIBE) {
        become_stream(conn, &route, head->is_http10);
        return false;
    }

    /* Whether a refused client still sends the body that it offered cannot be known. */
    bool body_in_doubt = head->expects_continue && route.kind != ROUTE_PUBLISH;
    struct framing framing = {.is_http10 = head->is_http10,
                              .keep_alive =
                                  head->keep_alive && !body_in_doubt && !conn->worker->draining,
                              .head_only = route.head_only};
    session->closes_after = !framing.keep_alive;
    session->phase = body_in_doubt ? AT_END : IN_BODY;
    session->is_first = false;
    session->scanned = 0;
    http1_body_start(&session->body, head);
    conn_expect_input(conn, false);
    if (route.kind == ROUTE_PUBLISH)
        begin_publish(conn, &route, framing);
    else
        respond(conn, &route.response, framing);

    if (head->expects_continue && !body_in_doubt &&
        head->content_length <= conn->worker->config->limits.event_bytes) {
        buffer_append_text(conn_output(conn), TEXT("HTTP/1.1 100 Continue\r\n\r\n"));
        conn_schedule(conn);
    }
    return true;
}

static bool must_hold(const struct conn *conn)
{
    const struct session *session = conn->session;
    return session->owed >= MAX_OWED_REPLIES || conn_unsent_bytes(conn) > MAX_UNSENT_BYTES ||
           (session->owed > 0 && forwards_are_congested(conn->worker));
}

/* The steps return false when nothing more can be done with the input now. */
static bool step_head(struct conn *conn, struct text *input)
{
    struct session *session = conn->session;
    session->is_held = must_hold(conn);
    if (input->length == 0 || session->is_held)
        return false;
    if (session->is_idle && !session->is_first)
        conn_expect_input(conn, false);
    session->is_idle = false;

    struct http1_head head;
    struct problem problem;
    enum http1_progress progress = http1_parse_head(
        *input, conn->worker->config->limits.header_bytes, &session->scanned, &head, &problem);
    if (progress == HTTP1_REFUSED)
        refuse_and_close(conn, &problem);
    if (progress != HTTP1_DONE)
        return false;
    session->scanned = 0;
    if (!begin_request(conn, &head))
        return false;
    *input = text_skip(*input, head.length);
    return true;
}

static bool step_body(struct conn *conn, struct text *input)
{
    struct session *session = conn->session;
    struct reply *uploading = session->uploading;
    struct text piece = {0};
    struct problem problem;
    enum http1_progress progress = http1_parse_body(
        &session->body, input, conn->worker->config->limits.event_bytes, &piece, &problem);
    if (progress == HTTP1_REFUSED ||
        (uploading && !forward_append(uploading->forward, piece, &problem))) {
        refuse_and_close(conn, &problem);
        return false;
    }
    if (progress == HTTP1_MORE)
        return input->length > 0;

    session->uploading = NULL;
    session->phase = session->closes_after ? AT_END : AT_HEAD;
    session->is_idle = true;
    if (uploading)
        forward_submit(uploading->forward);
    return true;
}

static bool is_http1(const struct conn *conn)
{
    return conn->protocol == &http1_protocol && !conn->closed;
}

/* Decides what the connection waits for, after each change. */
static void settle(struct conn *conn)
{
    struct session *session = conn->session;
    if (session->input_ended && !session->is_held && session->phase != AT_END) {
        struct problem problem;
        problem_set(&problem, PROBLEM_BAD_REQUEST, "the connection was closed in mid-request");
        if (session->is_idle)
            session->phase = AT_END;
        else
            refuse_and_close(conn, &problem);
    }
    if (session->phase == AT_END && session->owed == 0) {
        conn_finish(conn);
        return;
    }
    conn_pause(conn, session->is_held || session->input_ended || session->phase == AT_END);
    bool clients_turn = session->phase != AT_END && !session->is_idle && !session->is_held;
    if (clients_turn && conn->deadline_ms == UINT64_MAX)
        conn_expect_input(conn, false);
    else if (!clients_turn && session->owed > 0)
        conn_set_deadline(conn, UINT64_MAX);
    else if (!clients_turn)
        conn_expect_input(conn, true);
}

/* `input` is either the session's buffer, or fresh bytes while that is empty. */
static void consume(struct conn *conn, struct text input, bool buffered)
{
    struct session *session = conn->session;
    for (bool more = true; more && is_http1(conn) && session->phase != AT_END;)
        more = session->phase == AT_HEAD ? step_head(conn, &input) : step_body(conn, &input);
    if (!is_http1(conn))
        return;

    if (input.length == 0 || session->phase == AT_END)
        buffer_free(&session->input);
    else if (buffered)
        buffer_consume(&session->input, session->input.length - input.length);
    else
        buffer_append_text(&session->input, input);
    if (session->input.failed)
        conn_close(conn, REASON_OVERLOADED);
    else
        settle(conn);
}

static void become_http2(struct conn *conn, struct text input)
{
    struct session *session = conn->session;
    struct buffer buffered = session->input;
    session->input = (struct buffer){0};
    release(conn);
    http2_begin(conn);
    if (!conn->closed)
        conn->protocol->received(conn, input);
    buffer_free(&buffered);
}

static struct session *session_of(struct conn *conn)
{
    if (conn->session)
        return conn->session;
    struct session *session = conn->session = malloc(sizeof *session);
    if (!session) {
        conn_close(conn, REASON_OVERLOADED);
        return NULL;
    }
    *session = (struct session){.is_first = true, .is_idle = true};
    list_init(&session->replies);
    return session;
}

static void on_received(struct conn *conn, struct text bytes)
{
    /* Enough of the preface to tell, and no more than its first line. */
    const struct text preface = TEXT("PRI * HTTP/2.0");
    struct session *session = session_of(conn);
    if (!session)
        return;
    bool buffered = session->input.length > 0;
    if (buffered) {
        buffer_append_text(&session->input, bytes);
        bytes = buffer_text(&session->input);
    }
    if (session->is_first && !conn->tls && text_starts_with(bytes, preface))
        become_http2(conn, bytes);
    else
        consume(conn, bytes, buffered);
}

static void on_half_closed(struct conn *conn)
{
    struct session *session = conn->session;
    if (!session) {
        conn_close(conn, REASON_CLIENT_CLOSED);
        return;
    }
    session->input_ended = true;
    settle(conn);
}

static void on_proceed(struct conn *conn)
{
    struct session *session = conn->session;
    if (!session)
        return;
    conn_write(conn);
    if (conn->closed)
        return;
    if (session->is_held)
        consume(conn, buffer_text(&session->input), true);
    else
        settle(conn);
}

static void on_timed_out(struct conn *conn)
{
    struct session *session = conn->session;
    if (!session || session->is_idle || session->is_held) {
        conn_close(conn, REASON_NONE);
        return;
    }
    struct problem problem;
    problem_set(&problem, PROBLEM_TIMEOUT,
                "the request's %s did not arrive within limits.request_timeout",
                session->phase == AT_HEAD ? "head" : "body");
    refuse_and_close(conn, &problem);
}

static void on_drain(struct conn *conn)
{
    struct session *session = conn->session;
    if (!session || session->owed == 0)
        conn_expect_input(conn, true);
}

const struct protocol http1_protocol = {
    .received = on_received,
    .half_closed = on_half_closed,
    .timed_out = on_timed_out,
    .drain = on_drain,
    .proceed = on_proceed,
    .release = release,
};
