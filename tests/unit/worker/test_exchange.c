/* What handler.h promises a handler, on both HTTP versions. A test handler is served by a real
 * connection, over a socket pair whose other end is a raw HTTP/1 client or an nghttp2 client. */
#include "tests/unit/worker/worker_fixture.h"
#include "worker/api/events/encoder.h"
#include "worker/http/h1/connection.h"
#include "worker/http/h2/session.h"
#include "worker/http/handler.h"
#include "worker/net/accept.h"
#include "worker/stream/stream.h"

#include <event2/event.h>
#include <nghttp2/nghttp2.h>
#include <sys/socket.h>
#include <unistd.h>

#define LARGE_BYTES ((size_t)1 << 20)
#define H2_WINDOW_BYTES 65535

static struct fixture {
    struct history_fixture history;
    struct config config;
    struct worker worker;
    struct stream_table *table;

    /* The client. */
    int fd;
    nghttp2_session *h2; /* NULL for HTTP/1 */
    size_t body_left;
    struct buffer unsent;
    struct buffer received; /* HTTP/1: all bytes. HTTP/2: headers as lines, and then the data. */

    /* The handler. */
    struct exchange *exchange;
    bool pause_at_head, answer_in_body;
    struct buffer headers;
    size_t body_bytes;
    unsigned heads, ends, aborts;
} test;

static void respond(size_t body_bytes)
{
    struct response response;
    response_start(&response, 409, NULL);
    response_add_header(&response, TEXT("x-answer"), TEXT("yes"));
    for (size_t i = 0; i < body_bytes; i++)
        buffer_append_text(&response.body, TEXT("z"));
    buffer_append_text(&response.body, TEXT("<end>"));
    exchange_respond(test.exchange, &response);
}

static void on_head(struct exchange *exchange, const struct request *request)
{
    test.heads++;
    test.exchange = exchange;
    exchange->max_body_bytes = LARGE_BYTES;
    exchange_pause_body(exchange, test.pause_at_head);
    buffer_printf(&test.headers, "%.*s|%.*s|%d",
                  TEXT_FORMAT(request_header(request, TEXT("X-Custom"))),
                  TEXT_FORMAT(request_header(request, TEXT("Host"))),
                  request_header(request, TEXT("X-Missing")).bytes != NULL);
}

static void on_body(struct exchange *exchange, struct text piece)
{
    (void)exchange;
    test.body_bytes += piece.length;
    if (test.answer_in_body)
        respond(0);
}

static void on_end(struct exchange *exchange)
{
    (void)exchange;
    test.ends++;
}

static void on_abort(struct exchange *exchange)
{
    (void)exchange;
    test.aborts++;
}

static const struct handler *find_handler(const struct config *config, struct request *request)
{
    (void)config, (void)request;
    static const struct handler handler = {
        .head = on_head, .body = on_body, .end = on_end, .abort = on_abort, .opens_streams = true};
    return &handler;
}

static bool is_congested(const struct worker *worker)
{
    (void)worker;
    return false;
}

static int on_h2_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                        size_t name_length, const uint8_t *value, size_t value_length,
                        uint8_t flags, void *context)
{
    (void)session, (void)frame, (void)flags, (void)context;
    buffer_printf(&test.received, "%.*s: %.*s\n", (int)name_length, name, (int)value_length, value);
    return 0;
}

static int on_h2_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *bytes,
                      size_t length, void *context)
{
    (void)session, (void)flags, (void)id, (void)context;
    buffer_append(&test.received, bytes, length);
    return 0;
}

static ssize_t read_h2_body(nghttp2_session *session, int32_t id, uint8_t *to, size_t room,
                            uint32_t *flags, nghttp2_data_source *source, void *context)
{
    (void)session, (void)id, (void)source, (void)context;
    size_t length = min_u64(room, test.body_left);
    memset(to, 'b', length);
    if ((test.body_left -= length) == 0)
        *flags |= NGHTTP2_DATA_FLAG_EOF;
    return (ssize_t)length;
}

static void start_serving(struct worker *worker)
{
    static const struct routes routes = {.find = find_handler, .is_congested = is_congested};
    const uint64_t minute_ms = 60000;
    static const struct config_listener plain_listener;
    test.config.listeners = &plain_listener;
    test.config.limits.header_bytes = test.config.limits.event_bytes = 1024;
    test.config.limits.streams_per_connection = 10;
    test.config.limits.idle_timeout_ms = minute_ms;
    test.config.limits.request_timeout_ms = test.config.liveness.heartbeat_ms = minute_ms;
    test.config.liveness.stall_timeout_ms = test.config.liveness.drain_timeout_ms = minute_ms;
    test.table = start_worker(worker, &test.config, &test.history);
    worker->routes = &routes;
    assert_true(connections_start(worker, &h1_protocol) && h2_sessions_start(worker) &&
                acceptor_start(worker, &(struct message_start){0}));
}

static int set_up_h1(void **state)
{
    (void)state;
    int fds[2];
    memset(&test, 0, sizeof test);
    start_serving(&test.worker);
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds), 0);
    test.fd = fds[0];
    connection_open(&test.worker, fds[1], 0, &(struct address){.storage.ss_family = AF_UNIX});
    return 0;
}

static int set_up_h2(void **state)
{
    nghttp2_session_callbacks *callbacks;
    set_up_h1(state);
    assert_int_equal(nghttp2_session_callbacks_new(&callbacks), 0);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_h2_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_h2_data);
    assert_int_equal(nghttp2_session_client_new(&test.h2, callbacks, NULL), 0);
    nghttp2_session_callbacks_del(callbacks);
    return nghttp2_submit_settings(test.h2, NGHTTP2_FLAG_NONE, NULL, 0);
}

static int tear_down(void **state)
{
    (void)state;
    struct worker *worker = &test.worker;
    connections_close_all(worker, REASON_SHUTDOWN);
    streams_reap(worker);
    connections_reap(worker);
    acceptor_stop(worker);
    h2_sessions_stop(worker);
    connections_stop(worker);
    stop_worker(worker, test.table, &test.history);
    nghttp2_session_del(test.h2);
    buffer_free(&test.unsent);
    buffer_free(&test.received);
    buffer_free(&test.headers);
    close(test.fd);
    return 0;
}

/* Returns true if the client sent or received anything. */
static bool run_client(void)
{
    const uint8_t *frames;
    for (ssize_t length; test.h2 && (length = nghttp2_session_mem_send(test.h2, &frames)) > 0;)
        buffer_append(&test.unsent, frames, (size_t)length);
    ssize_t sent = send(test.fd, buffer_text(&test.unsent).bytes, test.unsent.length, MSG_NOSIGNAL);
    if (sent > 0)
        buffer_consume(&test.unsent, (size_t)sent);
    uint8_t bytes[16384];
    ssize_t got = recv(test.fd, bytes, sizeof bytes, 0);
    if (got > 0 && test.h2)
        assert_int_equal(nghttp2_session_mem_recv(test.h2, bytes, (size_t)got), got);
    else if (got > 0)
        buffer_append(&test.received, bytes, (size_t)got);
    return sent > 0 || got > 0;
}

/* Runs both sides until no more bytes move. All of it happens in this thread, with no waiting. */
static void run(void)
{
    for (int quiet_turns = 0; quiet_turns < 20;) {
        event_base_loop(test.worker.base, EVLOOP_ONCE | EVLOOP_NONBLOCK);
        connections_run_scheduled(&test.worker);
        streams_reap(&test.worker);
        connections_reap(&test.worker);
        quiet_turns = run_client() ? 0 : quiet_turns + 1;
    }
}

#define H2_HEADER(name, value)                                                        \
    {                                                                                 \
        (uint8_t *)(name), (uint8_t *)(value), sizeof(name) - 1, sizeof(value) - 1, 0 \
    }

static void post(size_t body_bytes)
{
    static const nghttp2_nv headers[] = {H2_HEADER(":method", "POST"), H2_HEADER(":scheme", "http"),
                                         H2_HEADER(":authority", "h:1"), H2_HEADER(":path", "/"),
                                         H2_HEADER("x-custom", "a: b")};
    if (test.h2) {
        test.body_left = body_bytes;
        const nghttp2_data_provider body = {.read_callback = read_h2_body};
        assert_true(nghttp2_submit_request(test.h2, NULL, headers, COUNT_OF(headers), &body, NULL) >
                    0);
    } else {
        buffer_printf(
            &test.unsent,
            "POST / HTTP/1.1\r\nHost: h:1\r\nx-custom:  a: b \r\nContent-Length: %zu\r\n\r\n",
            body_bytes);
        for (size_t i = 0; i < body_bytes; i++)
            buffer_append_text(&test.unsent, TEXT("b"));
    }
    run();
}

static bool has_received(const char *part)
{
    return memmem(buffer_text(&test.received).bytes, test.received.length, part, strlen(part));
}

static void a_handler_can_read_any_header(void **state)
{
    (void)state;
    post(0);
    assert_text_equal(buffer_text(&test.headers), TEXT("a: b|h:1|0"));
}

static void a_large_response_can_be_given_later(void **state)
{
    (void)state;
    post(10);
    assert_true(test.body_bytes == 10 && test.ends == 1 && test.received.length == 0);
    respond(LARGE_BYTES);
    run();
    assert_true(has_received("409") && has_received("x-answer: yes") && has_received("z<end>"));
    assert_in_range(test.received.length, LARGE_BYTES, LARGE_BYTES + 200);
    assert_int_equal(test.aborts, 0);
}

static void no_callback_follows_an_answer_in_the_middle_of_a_body(void **state)
{
    (void)state;
    test.answer_in_body = true;
    post(LARGE_BYTES);
    assert_true(has_received("409") && has_received("<end>"));
    assert_in_range(test.body_bytes, 1, LARGE_BYTES / 2);
    assert_int_equal(test.ends + test.aborts, 0);
    assert_true(test.h2 || has_received("Connection: close"));
}

static void a_paused_body_waits_and_then_arrives_whole(void **state)
{
    (void)state;
    test.pause_at_head = true;
    post(LARGE_BYTES);
    assert_int_equal(test.body_bytes, test.h2 ? H2_WINDOW_BYTES : 0);
    assert_int_equal(test.ends, 0);
    exchange_pause_body(test.exchange, false);
    run();
    assert_int_equal(test.body_bytes, LARGE_BYTES);
    assert_int_equal(test.ends, 1);
}

static void a_body_over_the_limit_aborts_the_handler(void **state)
{
    (void)state;
    post(LARGE_BYTES + 1);
    assert_true(has_received("413"));
    assert_true(test.ends == 0 && test.aborts == 1);
}

static void a_closed_connection_aborts_the_handler(void **state)
{
    (void)state;
    post(10);
    connections_close_all(&test.worker, REASON_CLIENT_RESET);
    run();
    assert_int_equal(test.aborts, 1);
}

static void open_stream(void)
{
    const struct text selector = TEXT("a");
    const struct subscriber subscriber = {
        .options = {.selectors = &selector,
                    .selector_count = 1,
                    .encoder = events_encoder((struct events_format){.control = true})}};
    struct response head;
    response_start_event_stream(&head, 200, NULL);
    exchange_open_stream(test.exchange, &head, &subscriber);
    run();
}

static void an_exchange_can_become_a_stream_later(void **state)
{
    (void)state;
    post(10);
    if (!test.h2)
        post(10); /* a pipelined request, which must not be handled */
    open_stream();
    assert_true(has_received("text/event-stream") && has_received("event: broker.open"));
    assert_true(test.heads == 1 && test.aborts == 0 && test.worker.streams->live == 1);
}

static void no_stream_is_opened_on_a_connection_that_has_just_closed(void **state)
{
    (void)state;
    post(10);
    connections_close_all(&test.worker, REASON_CLIENT_RESET);
    open_stream();
    assert_true(test.aborts == 0 && test.worker.counters->opened == 0);
}

#define ON_VERSION(name, version)                                        \
    {                                                                    \
#name " (" #version ")", name, set_up_##version, tear_down, NULL \
    }
#define ON_BOTH(name) ON_VERSION(name, h1), ON_VERSION(name, h2)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BOTH(a_handler_can_read_any_header),
        ON_BOTH(a_large_response_can_be_given_later),
        ON_BOTH(no_callback_follows_an_answer_in_the_middle_of_a_body),
        ON_BOTH(a_paused_body_waits_and_then_arrives_whole),
        ON_BOTH(a_body_over_the_limit_aborts_the_handler),
        ON_BOTH(a_closed_connection_aborts_the_handler),
        ON_BOTH(an_exchange_can_become_a_stream_later),
        ON_BOTH(no_stream_is_opened_on_a_connection_that_has_just_closed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
