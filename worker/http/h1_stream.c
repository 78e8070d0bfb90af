#include "worker/http/h1_stream.h"

#include "worker/api/events/subscribe.h"

#include <stdlib.h>

#define SMALL_WRITE_BYTES 1024

/* A subscriber has nothing more to say. Reading goes on, to notice its FIN or reset at once. */
static void ignore_input(struct conn *conn, struct text bytes)
{
    (void)conn, (void)bytes;
}

static void write_and_report(struct conn *conn)
{
    bool stalled = !conn_write(conn);
    if (conn->closed || stalled == conn->stalled)
        return;
    conn->stalled = stalled;
    (stalled ? transport_stalled : transport_flushed)(conn->worker, conn->stream);
}

static void on_room_to_finish(struct conn *conn)
{
    if (conn_write(conn))
        conn_close(conn, REASON_NONE);
}

static void on_waiting(struct conn *conn)
{
    transport_waits(conn->worker, conn->stream, conn->wait, conn->progress_ms);
}

static void on_lost(struct conn *conn, enum end_reason reason)
{
    transport_lets_go(conn->worker, conn->stream, reason);
}

static const struct protocol streaming = {
    .received = ignore_input, .proceed = write_and_report, .waiting = on_waiting, .lost = on_lost};
static const struct protocol finishing = {
    .received = ignore_input, .proceed = on_room_to_finish, .waiting = on_waiting, .lost = on_lost};
static const struct protocol aborted = {.received = ignore_input};

/* Small writes wait for the end of the turn, where they run back to back. Taking turns with the
 * fills, the kernel and the worker would keep pushing each other out of the processor's caches. */
static void write_soon(struct conn *conn)
{
    if (conn_unsent_bytes(conn) <= SMALL_WRITE_BYTES)
        conn_schedule(conn);
    else
        write_and_report(conn);
}

static void send_plain(void *transport, struct text bytes)
{
    buffer_append_text(conn_output(transport), bytes);
    write_soon(transport);
}

static void send_chunk(void *transport, struct text bytes)
{
    char size[sizeof(size_t) * 2 + 2];
    size_t first = sizeof size;
    size[--first] = '\n';
    size[--first] = '\r';
    for (size_t rest = bytes.length; rest > 0; rest >>= 4)
        size[--first] = hex_digit(rest);

    struct buffer *out = conn_output(transport);
    buffer_reserve(out, sizeof size + bytes.length + 2);
    if (bytes.length > 0) {
        buffer_append(out, size + first, sizeof size - first);
        buffer_append_text(out, bytes);
        buffer_append_text(out, TEXT("\r\n"));
    }
    write_soon(transport);
}

static void finish_plain(void *transport)
{
    struct conn *conn = transport;
    conn->protocol = &finishing;
    on_room_to_finish(conn);
}

static void finish_chunks(void *transport)
{
    buffer_append_text(conn_output(transport), TEXT("0\r\n\r\n"));
    finish_plain(transport);
}

static void abort_stream(void *transport)
{
    struct conn *conn = transport;
    conn->protocol = &aborted;
    conn_close(conn, REASON_IO_ERROR);
}

static const struct transport_ops plain = {
    .send = send_plain, .finish = finish_plain, .abort = abort_stream};
static const struct transport_ops chunked = {
    .send = send_chunk, .finish = finish_chunks, .abort = abort_stream};

void http1_stream_begin(struct conn *conn, const struct route *route, bool is_http10)
{
    conn->protocol = &streaming;
    conn_set_deadline(conn, UINT64_MAX);
    serve_subscribe(conn, route, is_http10 ? PROTOCOL_HTTP10 : PROTOCOL_HTTP11, true,
                    is_http10 ? &plain : &chunked, conn, &conn->stream);
    free(conn->socket);
    conn->socket = NULL;
    conn_pause(conn, false);
}
