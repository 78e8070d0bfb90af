#include "worker/http1_stream.h"

#include "worker/serve.h"

#include <stdlib.h>

/* A subscriber has nothing more to say. Reading goes on, to notice its FIN or reset at once. */
static void ignore_input(struct conn *conn, struct text bytes)
{
    (void)conn, (void)bytes;
}

static void on_room(struct conn *conn)
{
    if (!conn->blocked)
        transport_flushed(conn->worker, conn->stream);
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
    .received = ignore_input, .proceed = on_room, .waiting = on_waiting, .lost = on_lost};
static const struct protocol finishing = {
    .received = ignore_input, .proceed = on_room_to_finish, .waiting = on_waiting, .lost = on_lost};
static const struct protocol aborted = {.received = ignore_input};

static void write_or_stall(struct conn *conn)
{
    if (!conn_write(conn) && !conn->closed)
        transport_stalled(conn->worker, conn->stream);
}

static void send_plain(void *transport, struct text bytes)
{
    buffer_append_text(conn_output(transport), bytes);
    write_or_stall(transport);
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
    write_or_stall(transport);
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
