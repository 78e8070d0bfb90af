/* Makes HTTP requests for the master, through the outgoing process (see outgoing/process.h).
 *
 * That process runs only while the configuration has an endpoint, and is replaced if it dies or
 * hangs. Nothing is queued or retried here: a caller that needs either does it itself. */
#pragma once

#include "broker/outgoing/endpoints.h"

struct event_base;
struct outgoing;
struct outgoing_call;

/* Every text is borrowed only for the duration of outgoing_send. */
struct outgoing_request {
    struct endpoint endpoint;
    struct text headers; /* lines of "Name: value", each ending in LF; no value may hold an LF */
    struct text body;    /* JSON to POST; absent for a GET */
};

/* Its texts are valid during the callback. */
struct outgoing_response {
    int status;          /* 0 if no complete response arrived */
    const char *failure; /* for messages: why there is no response, or "it answered 500" */
    struct text body;    /* empty for an endpoint whose body is discarded */
};

/* Called once, from the event loop, and never from inside outgoing_send. The call is over by then,
 * so the callback may send the next one. */
typedef void outgoing_done(void *context, const struct outgoing_response *response);

/* Borrows the configuration until the next outgoing_configure. Returns NULL if memory runs out. */
struct outgoing *outgoing_new(struct event_base *base, const struct config *config);
/* Kills and reaps the process. Unfinished calls get no callback. Does nothing for NULL. */
void outgoing_free(struct outgoing *outgoing);
void outgoing_configure(struct outgoing *outgoing, const struct config *config);
/* Call this on SIGCHLD. */
void outgoing_reap(struct outgoing *outgoing);

/* True if an endpoint of this kind has fewer calls in flight than its limit. */
bool outgoing_has_room(const struct outgoing *outgoing, enum endpoint_kind kind);

/* The call ends within outgoing.timeout. Returns NULL, with an unavailable error, if the endpoint
 * is not configured or has no room, or if the process is not running. */
struct outgoing_call *outgoing_send(struct outgoing *outgoing,
                                    const struct outgoing_request *request, outgoing_done *done,
                                    void *context, struct error *error);
/* Cancels the callback. The request may still reach its server. Does nothing for NULL. */
void outgoing_cancel(struct outgoing_call *call);
