/* Starts a stream for a subscriber whose request has been accepted, or sheds it at a limit. */
#pragma once

#include "worker/history/subscribe_options.h"
#include "worker/stream/transport.h"

/* Who subscribes, and to what. It borrows all of its texts. */
struct subscriber {
    struct subscribe_options options;
    struct text subject;         /* absent without a token, or if the token has no `sub` */
    struct text info;            /* the token's sse.info, as JSON; may be absent */
    uint64_t expires_ms;         /* the wall time at which the token expires; 0 without a token */
    uint8_t ungranted_selectors; /* see auth_ungranted_selectors */
    bool relies_on_anonymous;    /* only mercure.anonymous allows it */
    bool must_retry;             /* it cannot be authorised for now, and so is shed */
    struct text opening;         /* bytes to send before the encoder's own opening; may be absent */
};

/* What the stream needs to know about the connection that carries it. */
struct subscriber_connection {
    struct socket_identity socket;
    bool is_proxied; /* a PROXY header or X-Forwarded-For gave `client` */
    struct client_address client;
    bool tls;
    bool descriptors_are_low; /* the worker is close to its descriptor limit */
};

/* The transport must already have queued the response's head. A subscriber that cannot be served
 * gets only the encoder's `end`, because an error status would stop an EventSource for good. The
 * result then says why, and is otherwise NULL. */
const char *stream_subscribe(struct worker *worker, const struct subscriber *subscriber,
                             const struct subscriber_connection *connection,
                             const struct transport *transport);
