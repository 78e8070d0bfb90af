/* An HTTP/1 connection as the transport of one stream: chunked for 1.1, ended by the close for 1.0.
 * It is the connection's last use, so an idle stream keeps nothing of its request. */
#pragma once

#include "worker/api/router.h"
#include "worker/net/connection.h"

/* The response's head must already be in the connection's output, and `session` freed. */
void h1_stream_begin(struct connection *connection, const struct route *route, bool is_http10);
