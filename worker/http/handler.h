/* The handler interface: how a route serves requests, on HTTP/1 and HTTP/2 alike.
 *
 * An exchange is one request and its answer. The handler gets `head`, then `body` for each piece of
 * the request's body, then `end`. It answers once, with exchange_respond, exchange_respond_error or
 * exchange_open_stream. It may do that in any of the three callbacks, or later from another event,
 * such as the master's reply; it must then have a deadline of its own for that event.
 *
 * Answering frees the exchange, and no callback follows. If the request fails or the client leaves
 * before the answer, the handler gets `abort` instead. So every exchange ends in exactly one answer
 * or one abort.
 *
 * api/health.c is the simplest handler, and api/events/publish.c is one that answers later. */
#pragma once

#include "base/model/publication.h"
#include "base/model/refusal.h"
#include "base/os/callback.h"
#include "worker/context.h"
#include "worker/http/request.h"
#include "worker/http/response.h"
#include "worker/stream/subscribe.h"

struct exchange;

struct handler {
    /* True if the handler serves this path, which is still percent-encoded. */
    bool (*match)(const struct config *config, struct text path);
    /* The methods that it serves there, written as in an Allow header: "GET, HEAD". */
    const char *methods;

    /* The request's head has arrived. The request is valid until this returns, and no longer. */
    void (*head)(struct exchange *exchange, const struct request *request);
    /* A piece of the body has arrived, and is valid during the call. NULL ignores the body.
     * If this is set, a request with a compressed body is refused before `head`. */
    void (*body)(struct exchange *exchange, struct text piece);
    /* The request is complete. Optional. */
    void (*end)(struct exchange *exchange);
    /* The exchange is over without an answer: free `state`, and do not answer. A client that is
     * still there is sent the error that caused this. Optional if `head` always answers. */
    void (*abort)(struct exchange *exchange);

    /* The request's token, for a route that does not take it from where /events does. Optional. */
    struct text (*find_token)(struct exchange *exchange, const struct request *request);

    /* It may call exchange_open_stream. An HTTP/1 stream takes over its connection, so such a
     * request is not handled at the same time as other requests that are pipelined with it. */
    bool opens_streams;
    /* Its clients are not EventSources, so a 503 is sent as it is, and no charset is added. */
    bool sends_heads_unchanged;
};

/* How the HTTP layer reaches the routes, which it does not know by name. See api/router.h. */
struct routes {
    /* The handler for a request. It is never NULL: a handler also refuses unknown paths. It
     * removes base_path from the request's path, so call it only once for a request. */
    const struct handler *(*find)(const struct config *config, struct request *request);
    /* Called before the handler's `head`. Returns true if it has suspended the exchange. */
    bool (*delay)(struct exchange *exchange, const struct request *request);
    /* Finds the subject of a request that is refused, and passes it to exchange_note_subject. */
    void (*identify)(struct exchange *exchange, const struct request *request);
    /* True while so many answers are outstanding that pipelined requests should not be read. */
    bool (*is_congested)(const struct worker *worker);
};

/* What a request_summary is made from if the request is refused. Its longest texts are allocated
 * at their real size, because each waiting long poll has an exchange. */
struct request_notes {
    struct ip client;
    uint16_t port;
    bool has_client, subject_verified;
    char method[sizeof((struct request_summary){0}.method)];
    uint8_t path_length;    /* the path is in the exchange's `texts` */
    char *subject, *topics; /* NULL if not known, or if memory ran out */
};

struct exchange {
    /* A handler may read these. */
    struct worker *worker;
    size_t listener;        /* the index in the configuration of the listener that was used */
    struct cors_grant cors; /* for the request's origin; pass it to response_start */
    struct auth_answer *auth_answer; /* see api/authorize_later.h; freed with the exchange */
    uint64_t retrying_since_ms;      /* see waiting.h, as for the next; 0 at first */
    enum end_reason hold_ended;

    /* A handler may set these. */
    void *state;                   /* its own; NULL at first */
    uint64_t max_body_bytes;       /* limits.event_bytes, unless `head` changes it */
    const struct handler *handler; /* `head` may pass the other callbacks to another handler */
    bool times_body; /* set in `head`: the handler's own time limit replaces limits.request_timeout
                      */

    /* The rest belongs to the HTTP layer. */
    bool is_forwarded;             /* the client in `notes` is from X-Forwarded-For */
    bool head_only;                /* the method is HEAD */
    bool is_held;                  /* it is the transport of a stream; see waiting.h */
    enum end_reason cancel_reason; /* for that stream; REASON_NONE means that the client closed */
    const struct exchange_ops *ops;
    void *owner; /* the argument of `ops` */
    struct connection *connection;
    uint64_t body_bytes;
    struct suspension *suspension; /* NULL unless it is suspended, or being resumed */
    struct head_call *head_call;   /* NULL except during the handler's `head` */
    struct request_notes notes;
    bool needs_charset;
    bool paused;
    /* The path for `notes`, and then cors.origin, because a reload frees the configuration. */
    char texts[];
};

/* Sends a complete response, and frees its body. The body is left out for a HEAD request.
 *
 * If the request's body is still arriving, the rest is discarded. HTTP/1 then keeps the connection
 * open only if the answer was given in `head`. */
void exchange_respond(struct exchange *exchange, struct response *response);
void exchange_respond_error(struct exchange *exchange, const struct error *error);

/* Sends `head`, which has no body, and turns the exchange into a stream of the subscriber's events.
 * A HEAD request gets the head alone. */
void exchange_open_stream(struct exchange *exchange, struct response *head,
                          const struct subscriber *subscriber);

/* Stops or resumes reading the body, which pushes back on the client. The client's time limit does
 * not run during a pause, and starts again after it. On HTTP/2, what the client had already been
 * allowed to send still arrives: at most 64 KiB of `body`, and perhaps `end`. */
void exchange_pause_body(struct exchange *exchange, bool paused);

/* Puts the request aside, with a copy of its head. The handler gets no callback until
 * exchange_resume, which calls `head` again, and then passes on whatever arrived meanwhile. If the
 * exchange ends before that, `cancel` is called, and then `abort` if `state` is not NULL. Returns
 * false if memory runs out. */
bool exchange_suspend(struct exchange *exchange, const struct request *request,
                      struct callback cancel);
void exchange_resume(struct exchange *exchange);

/* Every answer of 400 or more is recorded for the command `refused`. If it is sent during `head`,
 * the record gets the subject of the request's token and the `topic` parameters of its query. A
 * handler that answers later, or has its topics elsewhere, notes them with these. They copy. */
void exchange_note_subject(struct exchange *exchange, struct text subject, bool is_verified);
void exchange_note_topics(struct exchange *exchange, const struct text *topics, size_t count);
/* Notes both, and sets the publication's `peer` to exchange_client_address. */
void exchange_note_publication(struct exchange *exchange, struct publication *publication);

/* The client's address, also behind a trusted proxy. It is absent on a Unix socket, and is valid
 * until this is called for another exchange. */
struct text exchange_client_address(struct exchange *exchange);
