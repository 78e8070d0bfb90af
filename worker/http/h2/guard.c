/* The guard finds the frames' boundaries itself, because nghttp2 calls no callback for a frame that
 * it skips, such as DATA on a closed stream or a frame of an unknown type.
 *
 * A control frame is one that takes work but carries no request. A client may send a burst of them,
 * and after that a number per second. Two rules keep ordinary traffic, above all a proxy's, from
 * using up that budget:
 *
 * - Resetting a request that arrived in an earlier read is free. That is a visitor who leaves, and
 *   costs no more than a request that ends. A "rapid reset" flood cancels requests as it sends
 *   them, so that limits.streams_per_connection never holds it back.
 * - Each HEADERS or DATA frame that the broker sends allows one more control frame, because clients
 *   answer those with PING, PRIORITY or RST_STREAM. */
#include "worker/http/h2/guard.h"

#include "base/os/logging.h"
#include "base/util/clock.h"
#include "worker/http/h2/request.h"

#define CONTROL_BURST 1000
#define CONTROL_PER_SECOND 100
#define LOG_INTERVAL_MS 1000

#define FRAME_HEADER_BYTES 9
#define PRIORITY_BYTES 5
/* A CONTINUATION of this size is part of a large head, which limits.header_bytes bounds. */
#define LARGE_CONTINUATION_BYTES 1024

static void add_budget(struct h2_session *session, uint64_t frames)
{
    const struct config *config = session->connection->worker->config;
    int64_t most = CONTROL_BURST + (int64_t)config->limits.streams_per_connection;
    session->guard.budget += (int64_t)frames;
    if (session->guard.budget > most)
        session->guard.budget = most;
}

void h2_guard_start(struct h2_session *session)
{
    session->guard = (struct h2_guard){.refilled_ms = session->last_input_ms,
                                       .payload_left = NGHTTP2_CLIENT_MAGIC_LEN};
    add_budget(session, UINT32_MAX);
}

/* Logs at most one line a second for the whole worker. */
static void log_cut(const struct h2_session *session, const char *cause)
{
    static uint64_t next_ms, unlogged;
    const struct connection *connection = session->connection;
    if (clock_monotonic_ms() < next_ms) {
        unlogged++;
        return;
    }
    char peer[ADDRESS_TEXT_BYTES];
    peer_format(connection_peer(connection), peer);
    if (unlogged > 0)
        logging_warning("closed %ju more HTTP/2 connections for errors", (uintmax_t)unlogged);
    logging_warning("closing the HTTP/2 connection from %s, with %zu streams: %s", peer,
                    session->streams, cause);
    next_ms = clock_monotonic_ms() + LOG_INTERVAL_MS;
    unlogged = 0;
}

void h2_guard_cut(struct h2_session *session, uint32_t code, const char *cause)
{
    if (session->close_reason)
        return;
    session->close_reason = REASON_PROTOCOL_ERROR;
    log_cut(session, cause);
    /* The connection is closed whether or not this GOAWAY can be sent. */
    (void)nghttp2_session_terminate_session(session->library, code);
}

void h2_guard_note_opened(struct h2_session *session, int32_t id)
{
    struct h2_guard *guard = &session->guard;
    if (id - guard->last_opened > 2) {
        guard->skip_after = guard->last_opened;
        guard->skip_before = id;
    }
    guard->last_opened = id;
}

void h2_guard_note_reset(struct h2_session *session, int32_t id)
{
    if (id > session->guard.highest_reset)
        session->guard.highest_reset = id;
}

void h2_guard_frame_sent(struct h2_session *session, const nghttp2_frame *frame)
{
    if (frame->hd.type == NGHTTP2_DATA || frame->hd.type == NGHTTP2_HEADERS)
        add_budget(session, 1);
    if (frame->hd.type == NGHTTP2_RST_STREAM)
        h2_guard_note_reset(session, frame->hd.stream_id);
    /* nghttp2 has found an error of its own. For some of those it would otherwise carry on. */
    if (frame->hd.type == NGHTTP2_GOAWAY && frame->goaway.error_code != NGHTTP2_NO_ERROR)
        h2_guard_cut(session, frame->goaway.error_code,
                     frame->goaway.error_code == NGHTTP2_COMPRESSION_ERROR
                         ? "a URL or a header is over 64 KiB, or its compression is invalid"
                         : nghttp2_http2_strerror(frame->goaway.error_code));
}

static uint32_t read_number(const uint8_t *bytes, size_t length)
{
    uint32_t number = 0;
    for (size_t i = 0; i < length; i++)
        number = number << 8 | bytes[i];
    return number;
}

static int32_t read_stream_id(const uint8_t *bytes)
{
    return (int32_t)(read_number(bytes, 4) & INT32_MAX);
}

static nghttp2_frame_hd read_header(const uint8_t *bytes)
{
    return (nghttp2_frame_hd){.length = read_number(bytes, 3),
                              .type = bytes[3],
                              .flags = bytes[4],
                              .stream_id = read_stream_id(bytes + 5)};
}

static bool is_control(struct h2_session *session, const nghttp2_frame_hd *header)
{
    switch (header->type) {
    case NGHTTP2_HEADERS:
    case NGHTTP2_WINDOW_UPDATE:
        return false;
    case NGHTTP2_CONTINUATION:
        return header->length < LARGE_CONTINUATION_BYTES;
    case NGHTTP2_DATA:
        return header->length == 0 && !(header->flags & NGHTTP2_FLAG_END_STREAM);
    case NGHTTP2_RST_STREAM:
        return header->stream_id > session->guard.last_opened_earlier ||
               !h2_request_find(session, header->stream_id);
    default:
        return true;
    }
}

/* The broker ignores priorities, so nghttp2 does not look at these frames. */
static void check_priority(struct h2_session *session, const nghttp2_frame_hd *header)
{
    if (header->stream_id == 0)
        h2_guard_cut(session, NGHTTP2_PROTOCOL_ERROR, "a PRIORITY frame names no stream");
    else if (header->length != PRIORITY_BYTES)
        h2_guard_cut(session, NGHTTP2_FRAME_SIZE_ERROR, "a PRIORITY frame has the wrong size");
    else if (read_stream_id(session->guard.prefix + FRAME_HEADER_BYTES) == header->stream_id)
        h2_guard_cut(session, NGHTTP2_PROTOCOL_ERROR, "a stream depends on itself");
}

/* Refuses DATA and HEADERS on a closed stream. They must be tolerated on a stream that the broker
 * has reset, since they may have been on their way (RFC 9113, 5.1). To keep no state for closed
 * streams, they are tolerated on all streams up to the highest of those. */
static void check_stream_is_open(struct h2_session *session, const nghttp2_frame_hd *header)
{
    const struct h2_guard *guard = &session->guard;
    int32_t id = header->stream_id;
    if (id % 2 == 0 || id > guard->last_opened || id <= guard->highest_reset ||
        h2_request_find(session, id))
        return;
    if (header->type == NGHTTP2_DATA) {
        h2_guard_note_reset(session, id);
        if (nghttp2_submit_rst_stream(session->library, NGHTTP2_FLAG_NONE, id,
                                      NGHTTP2_STREAM_CLOSED) != 0)
            session->close_reason = REASON_OVERLOADED;
    } else if (id > guard->skip_after && id < guard->skip_before) {
        h2_guard_cut(session, NGHTTP2_PROTOCOL_ERROR, "a new stream's id is below an earlier one");
    } else {
        h2_guard_cut(session, NGHTTP2_STREAM_CLOSED, "HEADERS on a closed stream");
    }
}

static void check_frame(struct h2_session *session, const nghttp2_frame_hd *header)
{
    session->guard.budget -= is_control(session, header);
    if (session->guard.budget < 0)
        h2_guard_cut(session, NGHTTP2_ENHANCE_YOUR_CALM,
                     header->type == NGHTTP2_RST_STREAM ? "a flood of RST_STREAM frames"
                                                        : "a flood of frames without a request");
    else if (header->type == NGHTTP2_PRIORITY)
        check_priority(session, header);
    else if (header->type == NGHTTP2_DATA || header->type == NGHTTP2_HEADERS)
        check_stream_is_open(session, header);
}

static bool has_whole_prefix(const struct h2_guard *guard)
{
    if (guard->prefix_length != FRAME_HEADER_BYTES)
        return guard->prefix_length == H2_GUARD_PREFIX_BYTES;
    nghttp2_frame_hd header = read_header(guard->prefix);
    return header.type != NGHTTP2_PRIORITY || header.length != PRIORITY_BYTES;
}

/* Returns how many of the bytes belong to the current frame, and checks the frame as soon as its
 * prefix is complete. */
static size_t scan_frame(struct h2_session *session, struct text bytes)
{
    struct h2_guard *guard = &session->guard;
    size_t length = 0;
    if (guard->payload_left == 0) {
        while (length < bytes.length && !has_whole_prefix(guard))
            guard->prefix[guard->prefix_length++] = (uint8_t)bytes.bytes[length++];
        if (!has_whole_prefix(guard))
            return length;
        nghttp2_frame_hd header = read_header(guard->prefix);
        guard->payload_left = (uint32_t)(FRAME_HEADER_BYTES + header.length - guard->prefix_length);
        guard->prefix_length = 0;
        check_frame(session, &header);
    }
    size_t payload = min_u64(guard->payload_left, bytes.length - length);
    guard->payload_left -= payload;
    return length + payload;
}

void h2_guard_receive(struct h2_session *session, struct text bytes)
{
    struct h2_guard *guard = &session->guard;
    uint64_t seconds = clock_since(session->last_input_ms, guard->refilled_ms) / 1000;
    guard->refilled_ms += seconds * 1000;
    add_budget(session, seconds * CONTROL_PER_SECOND);
    guard->last_opened_earlier = guard->last_opened;

    while (bytes.length > 0 && !session->close_reason) {
        size_t length = scan_frame(session, bytes);
        if (session->close_reason)
            return;
        ssize_t status =
            nghttp2_session_mem_recv(session->library, (const uint8_t *)bytes.bytes, length);
        if (status < 0)
            h2_guard_cut(session,
                         status == NGHTTP2_ERR_BAD_CLIENT_MAGIC ? NGHTTP2_PROTOCOL_ERROR
                                                                : NGHTTP2_ENHANCE_YOUR_CALM,
                         nghttp2_strerror((int)status));
        bytes = text_skip(bytes, length);
    }
}
