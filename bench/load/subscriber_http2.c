/* One HTTP/2 connection with many streams. Its windows are so wide that they never hold the
 * server back. */
#include "base/util/list.h"
#include "bench/load/fail.h"
#include "bench/load/subscribers.h"

#include <inttypes.h>
#include <nghttp2/nghttp2.h>
#include <stdio.h>

#define WINDOW_BYTES (1 << 30)

struct connection {
    struct link link;
    nghttp2_session *session;
    struct receiver receivers[]; /* in the order of the streams' ids: 1, 3, 5... */
};

static void check(ssize_t result)
{
    if (result < 0)
        fail("HTTP/2: %s", nghttp2_strerror((int)result));
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_length, const uint8_t *value, size_t value_length, uint8_t flags,
                     void *context)
{
    (void)session, (void)frame, (void)flags;
    struct connection *connection = context;
    if (!text_equals((struct text){(const char *)name, name_length}, TEXT(":status")))
        return 0;
    struct text status = {(const char *)value, value_length};
    if (!text_equals(status, TEXT("200")))
        fail("a subscriber was refused with status %.*s", TEXT_FORMAT(status));
    connection->link.loop->tally.opened++;
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t stream_id, const uint8_t *data,
                   size_t length, void *context)
{
    (void)session, (void)flags;
    struct connection *connection = context;
    receiver_feed(&connection->receivers[stream_id / 2], &connection->link.loop->tally,
                  (struct text){(const char *)data, length});
    return 0;
}

static int on_stream_close(nghttp2_session *session, int32_t stream_id, uint32_t error,
                           void *context)
{
    (void)session;
    const struct connection *connection = context;
    if (!connection->link.loop->tally.streams_may_end)
        fail("HTTP/2 stream %" PRId32 " ended: %s", stream_id, nghttp2_http2_strerror(error));
    return 0;
}

static void send_frames(struct connection *connection)
{
    const uint8_t *bytes;
    ssize_t length;
    while ((length = nghttp2_session_mem_send(connection->session, &bytes)) > 0)
        buffer_append(&connection->link.output, bytes, (size_t)length);
    check(length);
    link_flush(&connection->link);
}

static bool receive(struct link *link, struct text bytes)
{
    struct connection *connection = container_of(link, struct connection, link);
    check(
        nghttp2_session_mem_recv(connection->session, (const uint8_t *)bytes.bytes, bytes.length));
    send_frames(connection);
    return true;
}

static void start_session(struct connection *connection)
{
    nghttp2_session_callbacks *callbacks;
    check(nghttp2_session_callbacks_new(&callbacks));
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
    check(nghttp2_session_client_new(&connection->session, callbacks, connection));
    nghttp2_session_callbacks_del(callbacks);

    nghttp2_settings_entry window = {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, WINDOW_BYTES};
    check(nghttp2_submit_settings(connection->session, NGHTTP2_FLAG_NONE, &window, 1));
    check(nghttp2_session_set_local_window_size(connection->session, NGHTTP2_FLAG_NONE, 0,
                                                WINDOW_BYTES));
}

static nghttp2_nv header(const char *name, const char *value)
{
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value),
                        NGHTTP2_NV_FLAG_NONE};
}

static void request(struct connection *connection, const struct options *options, uint32_t topic)
{
    char path[64];
    snprintf(path, sizeof path, "/events?topic=t%" PRIu32, topic);
    nghttp2_nv headers[] = {
        header(":method", "GET"),
        header(":scheme", options->tls ? "https" : "http"),
        header(":authority", "localhost"),
        header(":path", path),
        header("accept", "text/event-stream"),
        header("last-event-id", options->cursor),
    };
    size_t count = COUNT_OF(headers) - (options->cursor[0] ? 0 : 1);
    check(nghttp2_submit_request(connection->session, NULL, headers, count, NULL, NULL));
}

void subscriber_http2_open(struct subscribers *group)
{
    const struct options *options = &group->options;
    struct connection *connection =
        allocate_or_fail(1, sizeof *connection + options->http2 * sizeof(struct receiver));
    link_open(&connection->link, group->loop, options, receive);
    start_session(connection);
    for (size_t i = 0; i < options->http2 && group->started < options->streams; i++) {
        connection->receivers[i] = subscribers_next_receiver(group);
        request(connection, options, connection->receivers[i].topic);
    }
    send_frames(connection);
}
