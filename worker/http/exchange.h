/* The HTTP versions' side of an exchange. HTTP/1 and HTTP/2 parse a request, and then pass it to
 * its handler through these functions. handler.h describes the handler's side. */
#pragma once

#include "worker/http/handler.h"
#include "worker/net/connection.h"

/* What an exchange needs from its HTTP version. `respond` and `begin_stream` are the last call for
 * an exchange, so the owner must drop its pointer to the exchange there. */
struct exchange_ops {
    void (*respond)(void *owner, const struct response *response, bool head_only);
    /* Queues the head and fills in *out. Returns false if the connection has closed instead. */
    bool (*begin_stream)(void *owner, const struct response *head, struct transport *out);
    /* The exchange is now held. Fills in the protocol and holds_descriptor. */
    void (*begin_hold)(void *owner, struct transport *out);
    /* The exchange's `paused` has changed. */
    void (*pause_changed)(void *owner);
};

/* A running call of a handler's `head`. */
struct head_call {
    const struct request *request;
    bool is_over; /* the exchange has been freed */
};

/* Returns NULL if memory runs out. */
struct exchange *exchange_new(struct connection *connection, const struct request *request,
                              const struct handler *handler, const struct exchange_ops *ops,
                              void *owner);

/* The handler may answer during any of these three, which frees the exchange. */
void exchange_receive_head(struct exchange *exchange, const struct request *request);
void exchange_receive_body(struct exchange *exchange, struct text piece);
void exchange_receive_end(struct exchange *exchange);

/* The request is malformed, too large or too slow: aborts the handler and sends the error. */
void exchange_fail(struct exchange *exchange, const struct error *error);

/* The client has gone: aborts the handler and frees the exchange. Does nothing for NULL. */
void exchange_cancel(struct exchange *exchange);

/* What a stream on this exchange needs to know about the connection. */
struct subscriber_connection exchange_describe_connection(const struct exchange *exchange);
