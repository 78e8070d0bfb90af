/* HTTP/2 through nghttp2: the connection, its liveness and its limits. */
#pragma once

#include "worker/net/connection.h"

bool http2_start(struct worker *worker);
void http2_stop(struct worker *worker);

/* Switches a connection that has no session to HTTP/2. */
void http2_begin(struct connection *connection);
