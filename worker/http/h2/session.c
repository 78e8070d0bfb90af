/* An HTTP/2 connection as a whole: passing bytes to and from nghttp2,
 * checking with PING that the client is alive, and closing.
 *
 * Frames are only queued while input is handled. on_proceed sends them at the end of the loop's
 * turn, outside nghttp2's callbacks, and then acts on any `close_reason` that a callback has
 * set. */
#include "worker/http/h2/session.h"

#include "base/util/clock.h"
#include "worker/http/h2/memory.h"
#include "worker/http/h2/stream.h"

#include <stdlib.h>

/* Frames are gathered into writes of about this size. */
#define WRITE_BYTES ((size_t)48 << 10)

/* How often a held connection looks whether the congestion is over. */
#define HOLD_CHECK_MS 50
/* Enough CONTINUATION frames for the largest head, even if they are small. nghttp2 allows 8. */
#define MAX_CONTINUATIONS 1024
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

/* After a GOAWAY without an error, the open requests go on to their end (RFC 9113, 6.8). */
static int on_frame_received(nghttp2_session *library, const nghttp2_frame *frame, void *context)
{
    (void)library;
    struct h2_session *session = context;
    if (frame->hd.type == NGHTTP2_GOAWAY && frame->goaway.error_code == NGHTTP2_NO_ERROR)
        session->client_is_leaving = true;
    else if (frame->hd.type == NGHTTP2_GOAWAY && !session->close_reason)
        session->close_reason = REASON_CLIENT_CLOSED;
    h2_request_frame_received(session, frame);
    return 0;
}

/* nghttp2 has refused a frame, and has queued RST_STREAM or GOAWAY for it. */
static int on_frame_refused(nghttp2_session *library, const nghttp2_frame *frame, int error,
                            void *session)
{
    (void)library, (void)error;
    h2_guard_note_reset(session, frame->hd.stream_id);
    return 0;
}

static int on_frame_sent(nghttp2_session *library, const nghttp2_frame *frame, void *session)
{
    (void)library;
    h2_guard_frame_sent(session, frame);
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

static bool had_request(const struct h2_session *session)
{
    return nghttp2_session_get_last_proc_stream_id(session->library) > 0;
}

static uint64_t idle_deadline_ms(const struct h2_session *session)
{
    if (!list_is_empty(&session->requests))
        return UINT64_MAX;
    return session->idle_ms +
           connection_timeout_ms(session->connection, had_request(session) ? AWAITED_NEXT_REQUEST
                                                                           : AWAITED_FIRST_REQUEST);
}

/* A new connection to a stopping broker is kept until it has made a request or timed out, so that
 * the client is told to reconnect later. */
static bool is_over(const struct h2_session *session)
{
    return list_is_empty(&session->requests) &&
           ((worker_is_closing_connections(session->connection->worker) && had_request(session)) ||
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
    struct h2_session *session = connection_session(connection);
    h2_requests_open_window(session);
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
        uint64_t due_ms = min_u64(idle_deadline_ms(session), ping_deadline_ms(session));
        if (session->is_held)
            due_ms = min_u64(due_ms, clock_monotonic_ms() + HOLD_CHECK_MS);
        connection_set_deadline_no_later_than(connection, due_ms);
    }
}

static void on_received(struct connection *connection, struct text bytes)
{
    struct h2_session *session = connection_session(connection);
    session->last_input_ms = clock_monotonic_ms();
    if (session->pinged_ms) {
        session->pinged_ms = 0;
        h2_streams_report_waits(session);
    }
    connection_schedule(connection);
    h2_guard_receive(session, bytes);
    size_t most_queued = MAX_QUEUED_FRAMES + 2 * config_of(session)->limits.streams_per_connection;
    if (connection->blocked &&
        nghttp2_session_get_outbound_queue_size(session->library) > most_queued)
        h2_guard_cut(session, NGHTTP2_ENHANCE_YOUR_CALM,
                     "a flood of frames whose answers the client does not read");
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
    struct h2_session *session = connection_session(connection);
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
    struct h2_session *session = connection_session(connection);
    extend_ping_grace(session);
    /* A PING that waits behind a closed TCP window has not reached the client. */
    if (session->pinged_ms && connection->wait_cause == CAUSE_NOT_READING)
        session->pinged_ms = clock_monotonic_ms();
    h2_streams_report_waits(session);
}

static void on_closing(struct connection *connection, enum end_reason reason)
{
    struct h2_session *session = connection_session(connection);
    /* A client that sends GOAWAY often resets the connection too, so prefer the earlier reason. */
    if (session->client_is_leaving && reason == REASON_CLIENT_RESET)
        reason = REASON_CLIENT_CLOSED;
    h2_streams_detach(session, session->close_reason ? session->close_reason : reason);
}

static void release(struct connection *connection)
{
    struct h2_session *session = connection_session(connection);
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
    if (!session || nghttp2_session_server_new3(&library, shared->callbacks, session,
                                                shared->options, h2_memory()) != 0) {
        free(session);
        connection_close(connection, REASON_OVERLOADED);
        return;
    }
    *session = (struct h2_session){
        .connection = connection, .library = library, .idle_ms = now_ms, .last_input_ms = now_ms};
    h2_guard_start(session);
    list_init(&session->requests);
    list_init(&session->sending);
    connection_requests(connection)->session = session;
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
    /* h2/request.c opens the flow-control windows itself, so that a handler can pause a body. */
    nghttp2_option_set_no_auto_window_update(shared->options, 1);
    /* h2/guard.c limits resets. nghttp2's own limit of 33 a second would cut a proxy's connection
     * when the proxy's visitors leave. */
    nghttp2_option_set_stream_reset_rate_limit(shared->options, UINT32_MAX, UINT32_MAX);
    nghttp2_option_set_max_continuations(shared->options, MAX_CONTINUATIONS);
    nghttp2_session_callbacks_set_on_invalid_frame_recv_callback(shared->callbacks,
                                                                 on_frame_refused);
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
