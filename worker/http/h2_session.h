/* HTTP/2 through nghttp2: the connection, its liveness and its limits. */
#pragma once

#include "worker/net/connection.h"

bool h2_sessions_start(struct worker *worker);
void h2_sessions_stop(struct worker *worker);

/* Switches a connection that has no session to HTTP/2. */
void h2_session_begin(struct connection *connection);
