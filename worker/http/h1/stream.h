/* An HTTP/1 connection as the transport of one stream. HTTP/1.1 sends it in chunks, and HTTP/1.0
 * ends it by closing. No request follows a stream, so an idle stream keeps no parser state. */
#pragma once

#include "worker/net/connection.h"
#include "worker/stream/transport.h"

/* The response's head must already be in the connection's output, and the session must have been
 * freed. Returns false if the connection is closed. */
bool h1_stream_begin(struct connection *connection, bool is_http10, struct transport *out);
