/* HTTP/2 connections, through nghttp2. h2/request.h handles the requests on them. */
#pragma once

#include "worker/net/connection.h"

bool h2_sessions_start(struct worker *worker);
void h2_sessions_stop(struct worker *worker);

/* Switches a connection to HTTP/2. It must have no `session` at that point. */
void h2_session_begin(struct connection *connection);
