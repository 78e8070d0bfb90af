/* Implements stream/transport.h on an HTTP/1 connection. The connection's protocol shows how far
 * the stream is: `streaming`, then either `finishing` or `aborted`. */
#include "worker/http/h1/stream.h"

#define SMALL_WRITE_BYTES 1024

/* Input from a subscriber is discarded. The socket is still read, so that a FIN or a reset is
 * noticed at once. */
static void ignore_input(struct connection *connection, struct text bytes)
{
    (void)connection, (void)bytes;
}

static void write_and_report(struct connection *connection)
{
    bool stalled = !connection_write(connection);
    if (connection->closed || stalled == connection->stalled)
        return;
    connection->stalled = stalled;
    (stalled ? transport_stalled : transport_flushed)(connection->worker, connection->stream);
}

static void close_when_written(struct connection *connection)
{
    if (connection_write(connection))
        connection_close(connection, REASON_NONE);
}

static void on_waiting(struct connection *connection)
{
    transport_waits(connection->worker, connection->stream, connection->wait_cause,
                    connection->progress_ms);
}

static void on_closing(struct connection *connection, enum end_reason reason)
{
    transport_closed(connection->worker, connection->stream, reason);
}

static const struct protocol streaming = {.received = ignore_input,
                                          .proceed = write_and_report,
                                          .waiting = on_waiting,
                                          .closing = on_closing};
static const struct protocol finishing = {.received = ignore_input,
                                          .proceed = close_when_written,
                                          .waiting = on_waiting,
                                          .closing = on_closing};
static const struct protocol aborted = {.received = ignore_input};

/* Small writes are put off until the end of the turn, where they run one after another. If they
 * alternated with building batches, the kernel and the worker would keep evicting each other from
 * the processor's caches. */
static void write_soon(struct connection *connection)
{
    if (connection_unsent_bytes(connection) <= SMALL_WRITE_BYTES)
        connection_schedule(connection);
    else
        write_and_report(connection);
}

static void send_plain(void *transport, struct text bytes)
{
    buffer_append_text(connection_output(transport), bytes);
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

    struct buffer *out = connection_output(transport);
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
    struct connection *connection = transport;
    connection->protocol = &finishing;
    close_when_written(connection);
}

static void finish_chunks(void *transport)
{
    buffer_append_text(connection_output(transport), TEXT("0\r\n\r\n"));
    finish_plain(transport);
}

static void abort_stream(void *transport)
{
    struct connection *connection = transport;
    connection->protocol = &aborted;
    connection_close(connection, REASON_IO_ERROR);
}

static const struct transport_ops plain = {
    .send = send_plain, .finish = finish_plain, .abort = abort_stream};
static const struct transport_ops chunked = {
    .send = send_chunk, .finish = finish_chunks, .abort = abort_stream};

bool h1_stream_begin(struct connection *connection, bool is_http10, struct transport *out)
{
    connection_pause(connection, false);
    if (connection->closed)
        return false;
    connection_carry_stream(connection, &streaming);
    *out = (struct transport){
        .ops = is_http10 ? &plain : &chunked,
        .context = connection,
        .handle = &connection->stream,
        .protocol = is_http10 ? PROTOCOL_HTTP10 : PROTOCOL_HTTP11,
        .holds_descriptor = true,
    };
    return true;
}
