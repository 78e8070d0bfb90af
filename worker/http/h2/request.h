/* One HTTP/2 request and its response. HTTP/2 calls this a stream, but here that word is kept for
 * the broker's event streams. Only the other h2_ files use this header.
 *
 * A request lives as long as nghttp2's stream does. Nothing here writes to the socket: it queues
 * frames in nghttp2 and schedules the connection, so all of it is safe in nghttp2's callbacks. */
#pragma once

#include "worker/http/h2/guard.h"
#include "worker/http/h2/head.h"
#include "worker/net/connection.h"
#include "worker/stream/transport.h"

#include <nghttp2/nghttp2.h>

/* One HTTP/2 connection. Times are monotonic. */
struct h2_session {
    struct connection *connection;
    nghttp2_session *library;
    struct list requests; /* all of them */
    struct list sending;  /* of their h2_pendings */
    size_t streams;       /* how many requests carry a stream */
    uint64_t progress_ms; /* when any stalled request last sent something */

    struct h2_head head; /* HTTP/2 allows only one header block at a time on a connection */

    /* Back-pressure on publishers: see h2_requests_open_window. */
    size_t unanswered;     /* requests that have arrived whole, and wait for their handler */
    size_t withheld_bytes; /* received, but not yet given back to the connection's window */
    bool is_held;

    struct h2_guard guard;

    /* For h2/session.c. */
    uint64_t idle_ms;       /* since when there has been no request */
    uint64_t last_input_ms; /* when the client last sent anything */
    uint64_t pinged_ms;     /* when the unanswered PING was sent; 0 if there is none */
    uint64_t ping_grace_ms; /* until this time, an unanswered PING does not count */
    bool client_is_leaving; /* it has sent a GOAWAY without an error */
    /* A callback sets this to have the connection closed once nghttp2 has returned. */
    enum end_reason close_reason;
};

/* A request's response data that nghttp2 has yet to take. */
struct h2_pending {
    struct list link; /* on the session's `sending` */
    struct h2_request *request;
    size_t length, taken;
    uint64_t progress_ms; /* when bytes were last taken during a stall */
    bool stalled;         /* the request's stream has been told of a stall */
    char bytes[];
};

/* There is one for each idle HTTP/2 stream, so it is kept small. */
struct h2_request {
    struct list link;
    struct h2_session *session;
    struct exchange *exchange;  /* NULL before the head is complete, and after the answer */
    struct h2_pending *pending; /* NULL while there is nothing to send */
    uint64_t deadline_ms;       /* UINT64_MAX while the handler or the stream sets the deadline */
    struct stream_handle stream;
    int32_t id;
    uint32_t paused_bytes; /* body bytes received in a pause, which still use up the window */
    bool has_head : 1;
    bool has_end : 1; /* the whole request has arrived */
    bool has_stream : 1;
    bool lost_bytes : 1; /* memory ran out for response data */
    bool ends : 1;       /* the response ends after `pending` */
};

static inline struct worker *h2_request_worker(const struct h2_request *request)
{
    return request->session->connection->worker;
}

/* Returns NULL if there is no request with this HTTP/2 stream id. */
struct h2_request *h2_request_find(struct h2_session *session, int32_t id);

/* Takes the result of queueing a frame. Schedules the connection to send it or, for any result but
 * 0, to close as overloaded: nghttp2 fails to queue a frame only when memory runs out. */
void h2_request_check(struct h2_request *request, int status);

/* Drops the unsent data, and queues RST_STREAM with this error code. */
void h2_request_reset(struct h2_request *request, uint32_t code);

void h2_request_free(struct h2_request *request);

/* Sets the nghttp2 callbacks that concern a single request. */
void h2_request_set_callbacks(nghttp2_session_callbacks *callbacks);

/* The session's own frame callbacks pass each frame on to these. */
void h2_request_frame_received(struct h2_session *session, const nghttp2_frame *frame);
void h2_request_frame_sent(struct h2_session *session, const nghttp2_frame *frame);

/* Lets the client send as many body bytes again as have arrived. While the routes are congested, a
 * connection that waits for an answer is held instead, as an HTTP/1 connection is: it can finish
 * only the bodies that fit in its window. Its streams and its PINGs are not affected. */
void h2_requests_open_window(struct h2_session *session);

/* Ends the requests that are too slow to arrive, or whose response the client is too slow to take.
 * Streams have their own deadlines. Returns the next deadline. */
uint64_t h2_requests_expire(struct h2_session *session, uint64_t now_ms);

/* Frees every request. nghttp2 reports no closes when a whole session ends. */
void h2_requests_free(struct h2_session *session);
