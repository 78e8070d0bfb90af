/* One HTTP/2 stream: a request, and its response or event stream. It is called an exchange here,
 * to keep "stream" for ours. For http2.c alone.
 *
 * An exchange lives as long as nghttp2's stream. Nothing here writes to the socket: it queues in
 * nghttp2 and schedules the connection, so all of it is safe inside nghttp2's callbacks. */
#pragma once

#include "worker/net/connection.h"

#include <nghttp2/nghttp2.h>

struct h2_session {
    struct connection *connection;
    nghttp2_session *library;
    struct list requests; /* all of them */
    struct list sending;  /* those with bytes that nghttp2 has yet to take */
    size_t streams;       /* exchanges that carry one of our streams */
    uint64_t progress_ms; /* when a stalled exchange last moved */

    /* The one header block that can be arriving: names and values, as by binary_put_text. */
    struct buffer head, cookies;
    size_t head_bytes;

    /* For http2.c. Times are monotonic. */
    uint64_t idle_ms;             /* since when it has had no exchange */
    uint64_t last_input_ms;       /* when the client last sent anything */
    uint64_t pinged_ms;           /* when the unanswered PING was sent; 0 for none */
    uint64_t ping_grace_ms;       /* until when an unanswered PING does not count */
    uint64_t budget_refilled_ms;  /* when `credit` was last topped up */
    int64_t frame_budget;         /* control frames that the client may still send */
    enum end_reason close_reason; /* set inside a callback: close once nghttp2 has returned */
};

/* Fills in the callbacks that concern one exchange alone. */
void h2_request_set_callbacks(nghttp2_session_callbacks *callbacks);

/* From the session's own frame callbacks. */
void h2_request_frame_received(struct h2_session *session, const nghttp2_frame *frame);
void h2_request_frame_sent(struct h2_session *session, const nghttp2_frame *frame);

/* After nghttp2 has sent what it can: stalls the streams whose bytes are left. */
void h2_streams_report_stalls(struct h2_session *session);
/* Tells every stream what it waits for, after the connection's state has changed. */
void h2_streams_report_waits(struct h2_session *session);

/* Ends the exchanges whose request or short response is overdue. Returns the next deadline. */
uint64_t h2_requests_expire(struct h2_session *session, uint64_t now_ms);

/* nghttp2 reports no closes when a session ends, so these two do it. */
void h2_streams_detach(struct h2_session *session, enum end_reason reason);
void h2_requests_free(struct h2_session *session);
