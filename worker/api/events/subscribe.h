/* What a request comes to, whichever HTTP version carried it. */
#pragma once

#include "worker/api/router.h"
#include "worker/net/connection.h"
#include "worker/stream/transport.h"

/* Routes the request, and answers health checks and subscriptions with nothing left to send. The
 * kind is then RESPOND, PUBLISH or SUBSCRIBE; for the last, `response` is the stream's head. */
void serve_decide(struct connection *connection, const struct request *request,
                  struct route *route);

/* Opens the stream, or sheds it, after the transport has queued its head. Sets *handle before the
 * transport is first called. `holds_descriptor` says that the connection stays open for this
 * stream alone. */
void serve_subscribe(struct connection *connection, const struct route *route,
                     enum stream_protocol protocol, bool holds_descriptor,
                     const struct transport_ops *ops, void *transport,
                     struct stream_handle *handle);

/* The value of the Date header, valid until the next call. */
struct text serve_date(void);
