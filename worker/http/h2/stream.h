/* Sends the data of an HTTP/2 response, and lets an HTTP/2 request carry one of the broker's
 * streams. Only the other h2_ files use this. */
#pragma once

#include "worker/http/h2/request.h"

/* Makes the request the transport of a new stream. */
void h2_stream_begin(struct h2_request *request, struct transport *out);

/* Queues response data. `transport` is the h2_request. */
void h2_stream_send(void *transport, struct text bytes);

/* Frees the queued data, whether or not it has been sent. */
void h2_stream_drop_pending(struct h2_request *request);

/* If the request carries a stream, tells that stream that its transport has closed. */
void h2_stream_detach(struct h2_request *request, enum end_reason reason);
/* Does that for every request. nghttp2 reports no closes when a whole session ends. */
void h2_streams_detach(struct h2_session *session, enum end_reason reason);

/* Call after nghttp2 has sent all that it can: streams that still have bytes queued are stalled. */
void h2_streams_report_stalls(struct h2_session *session);

/* Call after the connection's state has changed: tells each stream what its bytes wait for. */
void h2_streams_report_waits(struct h2_session *session);
