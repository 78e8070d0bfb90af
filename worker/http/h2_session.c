/* An HTTP/2 connection as a whole: passing bytes to and from nghttp2, limiting floods of frames,
 * checking with PING that the client is alive, and closing.
 *
 * Frames are only queued while input is handled. on_proceed sends them at the end of the loop's
 * turn, outside nghttp2's callbacks, and then acts on any `close_reason` that a callback has
 * set. */
#include "worker/http/h2_session.h"

#include "base/util/clock.h"
#include "worker/http/h2_stream.h"

#include <stdlib.h>

/* Frames are gathered into writes of about this size. */
#define WRITE_BYTES ((size_t)48 << 10)

/* Control frames take work but carry no request. A client may send a burst of them, and after that
 * a number per second. Each DATA frame that the broker sends allows one more, because some clients
 * send a PING for the data that they read. */
#define CONTROL_BURST 1000
#define CONTROL_PER_SECOND 100
/* How many frames may be queued for a client that does not read, besides two for each stream. */
#define MAX_QUEUED_FRAMES 1000

struct h2_shared {
    nghttp2_session_callbacks *callbacks;
    nghttp2_option *options;
};

static const struct config *config_of(const struct h2_session *session)
{
    return session->connection->worker->config;
}

static int64_t max_frame_budget(const struct h2_session *session)
{
    return CONTROL_BURST + (int64_t)config_of(session)->limits.streams_per_connection;
}

static void add_frame_budget(struct h2_session *session, uint64_t frames)
{
    session->frame_budget += (int64_t)frames;
    if (session->frame_budget > max_frame_budget(session))
        session->frame_budget = max_frame_budget(session);
}

static bool is_control(const nghttp2_frame_hd *header)
{
    if (header->type == NGHTTP2_DATA)
        return header->length == 0 && !(header->flags & NGHTTP2_FLAG_END_STREAM);
    return header->type != NGHTTP2_HEADERS && header->type != NGHTTP2_WINDOW_UPDATE;
}

static int on_begin_frame(nghttp2_session *library, const nghttp2_frame_hd *header, void *context)
{
    (void)library;
    struct h2_session *session = context;
    uint64_t seconds = clock_since(session->last_input_ms, session->budget_refilled_ms) / 1000;
    session->budget_refilled_ms += seconds * 1000;
    add_frame_budget(session, seconds * CONTROL_PER_SECOND);
    session->frame_budget -= is_control(header);
    return session->frame_budget < 0 ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
}

static int on_frame_received(nghttp2_session *library, const nghttp2_frame *frame, void *context)
{
    (void)library;
    struct h2_session *session = context;
    if (frame->hd.type == NGHTTP2_GOAWAY && !session->close_reason)
        session->close_reason = REASON_CLIENT_CLOSED;
    h2_request_frame_received(session, frame);
    return 0;
}

static int on_frame_sent(nghttp2_session *library, const nghttp2_frame *frame, void *context)
{
    (void)library;
    struct h2_session *session = context;
    if (frame->hd.type == NGHTTP2_DATA)
        add_frame_budget(session, 1);
    /* For some errors, such as a flood of resets, nghttp2 sends GOAWAY but then carries on. */
    if (frame->hd.type == NGHTTP2_GOAWAY && frame->goaway.error_code != NGHTTP2_NO_ERROR)
        session->close_reason = REASON_PROTOCOL_ERROR;
    h2_request_frame_sent(session, frame);
    return 0;
}

static void send_frames(struct h2_session *session)
{
    struct connection *connection = session->connection;
    while (!connection->blocked && !connection->closed) {
        const uint8_t *bytes;
        ssize_t length = nghttp2_session_mem_send(session->library, &bytes);
        if (length < 0)
            session->close_reason = REASON_PROTOCOL_ERROR;
        if (length <= 0)
            break;
        buffer_append(connection_output(connection), bytes, (size_t)length);
        if (connection_unsent_bytes(connection) >= WRITE_BYTES)
            connection_write(connection);
    }
    connection_write(connection);
}

/* Call this only when no request is left. Some clients stop reading at GOAWAY, and would miss the
 * last event of a stream. */
static void send_goaway_and_close(struct h2_session *session)
{
    /* The connection is closed whether or not this can be sent. */
    (void)nghttp2_session_terminate_session(session->library, NGHTTP2_NO_ERROR);
    send_frames(session);
    connection_finish(session->connection);
}

static uint64_t idle_deadline_ms(const struct h2_session *session)
{
    if (!list_is_empty(&session->requests))
        return UINT64_MAX;
    return session->idle_ms + connection_timeout_ms(session->connection, true);
}

/* A new connection to a stopping broker is kept until it has made a request or timed out, so that
 * the client is told to reconnect later. */
static bool is_over(const struct h2_session *session)
{
    bool had_request = nghttp2_session_get_last_proc_stream_id(session->library) > 0;
    return list_is_empty(&session->requests) &&
           ((session->connection->worker->draining && had_request) ||
            !nghttp2_session_want_read(session->library));
}

/* A client that applies back-pressure is alive, but it sees a PING only after reading all the
 * earlier bytes, and its kernel may buffer those for a long time. So an unanswered PING does not
 * count against it until stall_timeout has passed. */
static void extend_ping_grace(struct h2_session *session)
{
    if (session->connection->wait_cause == CAUSE_NOT_READING || !list_is_empty(&session->sending))
        session->ping_grace_ms =
            clock_monotonic_ms() + config_of(session)->liveness.stall_timeout_ms;
}

static uint64_t ping_deadline_ms(const struct h2_session *session)
{
    if (session->streams == 0)
        return UINT64_MAX;
    if (session->pinged_ms)
        return max_u64(session->pinged_ms, session->ping_grace_ms) +
               config_of(session)->liveness.peer_timeout_ms;
    return session->last_input_ms + config_of(session)->liveness.heartbeat_ms;
}

static void on_proceed(struct connection *connection)
{
    struct h2_session *session = connection->session;
    send_frames(session);
    if (connection->closed)
        return;
    if (session->close_reason) {
        h2_streams_detach(session, session->close_reason);
        connection_finish(connection);
    } else if (is_over(session)) {
        send_goaway_and_close(session);
    } else {
        extend_ping_grace(session);
        h2_streams_report_stalls(session);
        connection_set_deadline(
            connection, min_u64(connection->deadline_ms,
                                min_u64(idle_deadline_ms(session), ping_deadline_ms(session))));
    }
}

static void on_received(struct connection *connection, struct text bytes)
{
    struct h2_session *session = connection->session;
    session->last_input_ms = clock_monotonic_ms();
    if (session->pinged_ms) {
        session->pinged_ms = 0;
        h2_streams_report_waits(session);
    }
    connection_schedule(connection);
    if (session->close_reason)
        return;
    ssize_t status =
        nghttp2_session_mem_recv(session->library, (const uint8_t *)bytes.bytes, bytes.length);
    size_t most_queued = MAX_QUEUED_FRAMES + 2 * config_of(session)->limits.streams_per_connection;
    if (status >= 0 && (!connection->blocked ||
                        nghttp2_session_get_outbound_queue_size(session->library) <= most_queued))
        return;
    session->close_reason = REASON_PROTOCOL_ERROR;
    /* The connection is closed whether or not this GOAWAY can be sent. */
    (void)nghttp2_session_terminate_session(session->library, status == NGHTTP2_ERR_BAD_CLIENT_MAGIC
                                                                  ? NGHTTP2_PROTOCOL_ERROR
                                                                  : NGHTTP2_ENHANCE_YOUR_CALM);
}

static void ping(struct h2_session *session, uint64_t now_ms)
{
    if (nghttp2_submit_ping(session->library, NGHTTP2_FLAG_NONE, NULL) != 0)
        session->close_reason = REASON_OVERLOADED;
    session->pinged_ms = now_ms;
    h2_streams_report_waits(session);
}

static void on_timed_out(struct connection *connection)
{
    struct h2_session *session = connection->session;
    uint64_t now_ms = clock_monotonic_ms();
    if (now_ms >= idle_deadline_ms(session)) {
        send_goaway_and_close(session);
        return;
    }
    if (now_ms >= ping_deadline_ms(session)) {
        if (session->pinged_ms)
            connection_close(connection, REASON_PEER_TIMEOUT);
        else
            ping(session, now_ms);
    }
    connection_set_deadline(connection, h2_requests_expire(session, now_ms));
    connection_schedule(connection);
}

static void on_waiting(struct connection *connection)
{
    struct h2_session *session = connection->session;
    extend_ping_grace(session);
    /* A PING that waits behind a closed TCP window has not reached the client. */
    if (session->pinged_ms && connection->wait_cause == CAUSE_NOT_READING)
        session->pinged_ms = clock_monotonic_ms();
    h2_streams_report_waits(session);
}

static void on_closing(struct connection *connection, enum end_reason reason)
{
    struct h2_session *session = connection->session;
    /* Prefer the earlier reason: a client that sends GOAWAY often resets the connection too. */
    h2_streams_detach(session, session->close_reason ? session->close_reason : reason);
}

static void release(struct connection *connection)
{
    struct h2_session *session = connection->session;
    nghttp2_session_del(session->library);
    h2_requests_free(session);
    free(session);
}

static const struct protocol h2_protocol = {
    .received = on_received,
    .timed_out = on_timed_out,
    .drain = connection_schedule,
    .proceed = on_proceed,
    .waiting = on_waiting,
    .closing = on_closing,
    .release = release,
};

void h2_session_begin(struct connection *connection)
{
    const struct h2_shared *shared = connection->worker->h2;
    uint64_t now_ms = clock_monotonic_ms();
    struct h2_session *session = malloc(sizeof *session);
    nghttp2_session *library;
    if (!session ||
        nghttp2_session_server_new2(&library, shared->callbacks, session, shared->options) != 0) {
        free(session);
        connection_close(connection, REASON_OVERLOADED);
        return;
    }
    *session = (struct h2_session){.connection = connection,
                                   .library = library,
                                   .idle_ms = now_ms,
                                   .last_input_ms = now_ms,
                                   .budget_refilled_ms = now_ms};
    session->frame_budget = max_frame_budget(session);
    list_init(&session->requests);
    list_init(&session->sending);
    connection->session = session;
    connection->protocol = &h2_protocol;

    nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS,
         (uint32_t)config_of(session)->limits.streams_per_connection},
        {NGHTTP2_SETTINGS_NO_RFC7540_PRIORITIES, 1},
    };
    if (nghttp2_submit_settings(library, NGHTTP2_FLAG_NONE, settings, COUNT_OF(settings)) != 0)
        connection_close(connection, REASON_OVERLOADED);
    connection_schedule(connection);
}

bool h2_sessions_start(struct worker *worker)
{
    struct h2_shared *shared = worker->h2 = calloc(1, sizeof *shared);
    if (!shared || nghttp2_session_callbacks_new(&shared->callbacks) != 0 ||
        nghttp2_option_new(&shared->options) != 0)
        return false;
    nghttp2_option_set_no_closed_streams(shared->options, 1);
    /* h2_request.c opens the flow-control windows itself, so that a handler can pause a body. */
    nghttp2_option_set_no_auto_window_update(shared->options, 1);
    nghttp2_session_callbacks_set_on_begin_frame_callback(shared->callbacks, on_begin_frame);
    nghttp2_session_callbacks_set_on_frame_recv_callback(shared->callbacks, on_frame_received);
    nghttp2_session_callbacks_set_on_frame_send_callback(shared->callbacks, on_frame_sent);
    h2_request_set_callbacks(shared->callbacks);
    return true;
}

void h2_sessions_stop(struct worker *worker)
{
    if (!worker->h2)
        return;
    nghttp2_session_callbacks_del(worker->h2->callbacks);
    nghttp2_option_del(worker->h2->options);
    free(worker->h2);
}
