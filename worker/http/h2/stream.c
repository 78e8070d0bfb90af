/* The response data of an HTTP/2 request, and its use as the transport of a stream.
 *
 * Bytes wait in the request's `pending` until nghttp2 takes them, which flow control can
 * delay. A stream whose bytes are still there at the end of the loop's turn is stalled.
 *
 * A DATA frame is submitted for each batch of bytes. One deferred frame would do for a whole
 * response, but nghttp2 would keep 160 bytes for it in every idle stream. */
#include "worker/http/h2/stream.h"

#include "base/util/clock.h"
#include "worker/http/handler.h"

#include <stdlib.h>

void h2_stream_drop_pending(struct h2_request *request)
{
    struct h2_pending *pending = request->pending;
    if (!pending)
        return;
    counter_add(&h2_request_worker(request)->counters->unsent_bytes, -(int64_t)pending->length);
    list_remove(&pending->link);
    free(pending);
    request->pending = NULL;
}

/* Returns false if memory runs out. */
static bool append_pending(struct h2_request *request, struct text bytes)
{
    struct h2_pending *earlier = request->pending;
    struct text kept = earlier ? (struct text){earlier->bytes, earlier->length} : TEXT("");
    struct h2_pending *pending = malloc(sizeof *pending + kept.length + bytes.length);
    if (!pending)
        return false;
    *pending = earlier ? *earlier : (struct h2_pending){.request = request};
    text_copy(pending->bytes, kept);
    text_copy(pending->bytes + kept.length, bytes);
    pending->length = kept.length + bytes.length;

    h2_stream_drop_pending(request);
    request->pending = pending;
    list_append(&request->session->sending, &pending->link);
    counter_add(&h2_request_worker(request)->counters->unsent_bytes, (int64_t)pending->length);
    return true;
}

static void uncount_stream(struct h2_request *request)
{
    request->session->streams -= request->has_stream;
    request->has_stream = false;
}

void h2_stream_detach(struct h2_request *request, enum end_reason reason)
{
    if (request->has_stream)
        transport_closed(h2_request_worker(request), request->stream, reason);
    else if (request->exchange && request->exchange->cancel_reason == REASON_NONE)
        request->exchange->cancel_reason = reason;
    uncount_stream(request);
}

/* Tells the stream what its bytes are waiting for, and since when. */
static void report_wait(struct h2_request *request)
{
    const struct h2_session *session = request->session;
    const struct connection *connection = session->connection;
    enum stream_cause cause = connection->wait_cause;
    uint64_t since_ms = connection->progress_ms;
    const struct h2_pending *pending = request->pending;
    bool is_stalled = pending && pending->stalled && cause != CAUSE_UNACKNOWLEDGED;
    if (is_stalled &&
        nghttp2_session_get_stream_remote_window_size(session->library, request->id) <= 0) {
        cause = CAUSE_H2_WINDOW;
        since_ms = pending->progress_ms;
    } else if (is_stalled && nghttp2_session_get_remote_window_size(session->library) <= 0) {
        /* Streams share the connection's window in turn, so the progress of any one counts for
         * all. */
        cause = CAUSE_H2_WINDOW;
        since_ms = max_u64(pending->progress_ms, session->progress_ms);
    } else if (cause == CAUSE_NONE && session->pinged_ms) {
        cause = CAUSE_UNACKNOWLEDGED;
        since_ms = session->pinged_ms;
    }
    if (request->has_stream)
        transport_waits(connection->worker, request->stream, cause, since_ms);
}

static ssize_t read_pending(nghttp2_session *library, int32_t id, uint8_t *to, size_t room,
                            uint32_t *flags, nghttp2_data_source *source, void *session)
{
    (void)library, (void)source;
    struct h2_request *request = h2_request_find(session, id);
    /* If bytes were lost for lack of memory, reset the stream, so that it does not look complete.
     */
    if (!request || request->lost_bytes)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    struct h2_pending *pending = request->pending;
    if (!pending)
        return NGHTTP2_ERR_DEFERRED;

    size_t length = min_u64(pending->length - pending->taken, room);
    memcpy(to, pending->bytes + pending->taken, length);
    pending->taken += length;
    bool was_stalled = pending->stalled;
    if (was_stalled)
        pending->progress_ms = request->session->progress_ms = clock_monotonic_ms();
    if (pending->taken < pending->length)
        return (ssize_t)length;

    h2_stream_drop_pending(request);
    *flags |= NGHTTP2_DATA_FLAG_EOF | (request->ends ? 0 : NGHTTP2_DATA_FLAG_NO_END_STREAM);
    if (was_stalled && request->has_stream) {
        report_wait(request);
        transport_flushed(h2_request_worker(request), request->stream);
    }
    return (ssize_t)length;
}

void h2_stream_send(void *transport, struct text bytes)
{
    struct h2_request *request = transport;
    if (bytes.length == 0 && !request->ends)
        return;
    bool needs_frame = !request->pending;
    request->lost_bytes = request->lost_bytes || !append_pending(request, bytes);
    h2_request_check(request, request->lost_bytes);
    if (request->lost_bytes || !needs_frame)
        return;
    const nghttp2_data_provider data = {.read_callback = read_pending};
    int status =
        nghttp2_submit_data(request->session->library, NGHTTP2_FLAG_END_STREAM, request->id, &data);
    /* This also fails when the HTTP/2 stream is already closed, which is harmless. */
    h2_request_check(request, nghttp2_is_fatal(status));
}

static void finish_stream(void *transport)
{
    struct h2_request *request = transport;
    request->ends = true;
    h2_stream_send(request, TEXT(""));
}

/* Asks nghttp2 if the stream is closed. nghttp2_session_find_stream would not do, because it still
 * finds a stream that was reset. */
static bool is_gone(void *transport)
{
    struct h2_request *request = transport;
    return nghttp2_session_get_stream_remote_close(request->session->library, request->id) < 0;
}

static void abort_stream(void *transport)
{
    struct h2_request *request = transport;
    uncount_stream(request);
    connection_schedule(request->session->connection);
    if (is_gone(request))
        h2_request_free(request);
    else
        h2_request_reset(request, NGHTTP2_CANCEL);
}

void h2_stream_begin(struct h2_request *request, struct transport *out)
{
    static const struct transport_ops ops = {
        .send = h2_stream_send, .finish = finish_stream, .abort = abort_stream, .is_gone = is_gone};
    request->deadline_ms = UINT64_MAX;
    request->has_stream = true;
    *out = (struct transport){
        .ops = &ops,
        .context = request,
        .handle = &request->stream,
        .protocol = PROTOCOL_H2,
        .holds_descriptor = request->session->streams++ == 0,
    };
}

void h2_streams_report_stalls(struct h2_session *session)
{
    list_for_each (node, &session->sending) {
        struct h2_pending *pending = container_of(node, struct h2_pending, link);
        struct h2_request *request = pending->request;
        if (request->has_stream && !pending->stalled) {
            pending->stalled = true;
            pending->progress_ms = clock_monotonic_ms();
            transport_stalled(h2_request_worker(request), request->stream);
        }
        report_wait(request);
    }
}

void h2_streams_report_waits(struct h2_session *session)
{
    list_for_each (node, &session->requests)
        report_wait(container_of(node, struct h2_request, link));
}

void h2_streams_detach(struct h2_session *session, enum end_reason reason)
{
    list_for_each (node, &session->requests)
        h2_stream_detach(container_of(node, struct h2_request, link), reason);
}
