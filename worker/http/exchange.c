/* The one dispatch between the HTTP versions (exchange.h) and the handlers (handler.h). */
#include "worker/http/exchange.h"

#include "worker/http/cors.h"
#include "worker/http/refusal_notes.h"
#include "worker/net/accept.h"
#include "worker/net/socket_identity.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

/* A paused body stops well before this. */
#define MAX_SUSPENDED_BODY_BYTES (1u << 20)

struct suspension {
    struct packed_request *request;
    struct callback cancel;
    struct buffer body; /* what has arrived meanwhile */
    bool has_end;
    bool is_resuming; /* exchange_resume is running, and will free this */
    bool is_over;     /* during that, the exchange was freed or suspended anew */
};

static bool is_suspended(const struct exchange *exchange)
{
    return exchange->suspension && !exchange->suspension->is_resuming;
}

static void free_suspension(struct suspension *suspension)
{
    if (!suspension)
        return;
    free(suspension->request);
    buffer_free(&suspension->body);
    free(suspension);
}

static void free_exchange(struct exchange *exchange)
{
    if (exchange->head_call)
        exchange->head_call->is_over = true;
    if (exchange->suspension && exchange->suspension->is_resuming)
        exchange->suspension->is_over = true;
    else
        free_suspension(exchange->suspension);
    refusal_notes_free(exchange);
    free(exchange->auth_answer);
    free(exchange);
}

struct exchange *exchange_new(struct connection *connection, const struct request *request,
                              const struct handler *handler, const struct exchange_ops *ops,
                              void *owner)
{
    const struct config *config = connection->worker->config;
    struct cors_grant cors = cors_grant_for(config, request->origin);
    struct text path = refusal_notes_path(request);
    size_t size = offsetof(struct exchange, texts) + path.length + cors.origin.length;
    struct exchange *exchange = malloc(max_u64(size, sizeof *exchange));
    if (!exchange)
        return NULL;
    *exchange = (struct exchange){
        .worker = connection->worker,
        .listener = connection->listener,
        .cors = cors,
        .max_body_bytes = config->limits.event_bytes,
        .handler = handler,
        .ops = ops,
        .owner = owner,
        .connection = connection,
        .head_only = text_equals(request->method, TEXT("HEAD")),
    };
    exchange->notes.path_length = (uint8_t)text_copy(exchange->texts, path).length;
    exchange->cors.origin = text_copy(exchange->texts + path.length, cors.origin);
    refusal_notes_begin(exchange, request);
    return exchange;
}

static bool serves_event_sources(const struct exchange *exchange)
{
    return exchange->handler->opens_streams && !exchange->handler->sends_heads_unchanged;
}

/* A client that names text/event-stream knows that it is UTF-8, and may compare the whole
 * Content-Type. A general HTTP client, such as Python's requests, would guess Latin-1. */
static bool needs_charset(const struct request *request)
{
    struct header_list accept = request_list(request, TEXT("Accept"));
    for (struct text type; header_list_next(&accept, &type);) {
        if (text_equals_folded(type, TEXT("text/event-stream")))
            return false;
    }
    return true;
}

/* Returns the content coding that the request declares, or NULL. Only real codings count: some
 * clients write a charset in this header, and send plain text. */
static const char *find_coding(const struct request *request)
{
    static const char *const codings[] = {"gzip",     "x-gzip",     "deflate", "br",  "zstd",
                                          "compress", "x-compress", "dcb",     "dcz", "aes128gcm",
                                          "snappy",   "lz4",        "bzip2",   "xz"};
    struct header_list declared = request_list(request, TEXT("Content-Encoding"));
    for (struct text name; header_list_next(&declared, &name);) {
        for (size_t i = 0; i < COUNT_OF(codings); i++)
            if (text_equals_folded(name, text_from(codings[i])))
                return codings[i];
    }
    return NULL;
}

static void refuse_coding(struct exchange *exchange, const char *coding)
{
    struct error error;
    struct response response;
    error_set(&error, ERROR_BAD_ENCODING,
              "Content-Encoding: %s is not supported; send the body uncompressed, without that "
              "header",
              coding);
    response_error(&response, &error, &exchange->cors);
    response_add_header(&response, TEXT("Accept-Encoding"), TEXT("identity"));
    exchange_respond(exchange, &response);
}

static void call_with_request(struct exchange *exchange, const struct request *request,
                              void (*function)(struct exchange *, const struct request *))
{
    struct head_call call = {.request = request};
    exchange->head_call = &call;
    function(exchange, request);
    if (!call.is_over)
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): freeing the exchange sets is_over. */
        exchange->head_call = NULL;
}

static void handle_head(struct exchange *exchange, const struct request *request)
{
    const char *coding = exchange->handler->body ? find_coding(request) : NULL;
    if (coding) {
        refuse_coding(exchange, coding);
        return;
    }
    exchange->needs_charset = serves_event_sources(exchange) && needs_charset(request);
    const struct routes *routes = exchange->worker->routes;
    if (!routes->delay || !routes->delay(exchange, request))
        exchange->handler->head(exchange, request);
}

void exchange_receive_head(struct exchange *exchange, const struct request *request)
{
    call_with_request(exchange, request, handle_head);
}

static void hold_body(struct exchange *exchange, struct text piece)
{
    struct buffer *body = &exchange->suspension->body;
    exchange_pause_body(exchange, true);
    buffer_append_text(body, piece);
    if (body->failed || body->length > MAX_SUSPENDED_BODY_BYTES)
        exchange_fail(exchange, &(struct error){ERROR_UNAVAILABLE, "out of memory"});
}

void exchange_receive_body(struct exchange *exchange, struct text piece)
{
    if (is_suspended(exchange)) {
        hold_body(exchange, piece);
        return;
    }
    exchange->body_bytes += piece.length;
    if (exchange->body_bytes > exchange->max_body_bytes) {
        struct error error;
        error_set(&error, ERROR_TOO_LARGE,
                  "the body is larger than the %" PRIu64 " bytes of limits.event_bytes",
                  exchange->max_body_bytes);
        exchange_fail(exchange, &error);
    } else if (piece.length > 0 && exchange->handler->body) {
        exchange->handler->body(exchange, piece);
    }
}

void exchange_receive_end(struct exchange *exchange)
{
    if (is_suspended(exchange))
        exchange->suspension->has_end = true;
    else if (exchange->handler->end)
        exchange->handler->end(exchange);
}

bool exchange_suspend(struct exchange *exchange, const struct request *request,
                      struct callback cancel)
{
    assert(!is_suspended(exchange));
    struct suspension *suspension = calloc(1, sizeof *suspension);
    if (!suspension || !(suspension->request = request_pack(request))) {
        free(suspension);
        return false;
    }
    suspension->cancel = cancel;
    /* It may be suspended again from within exchange_resume, which then has nothing to pass on. */
    struct suspension *earlier = exchange->suspension;
    if (earlier) {
        suspension->body = earlier->body;
        suspension->has_end = earlier->has_end;
        earlier->body = (struct buffer){0};
        earlier->is_over = true;
    }
    exchange->suspension = suspension;
    /* Pausing also keeps later pipelined requests from overtaking this one. They already wait for a
     * request that may open a stream, and without the pause its client is seen to leave. */
    if (!exchange->handler->opens_streams)
        exchange_pause_body(exchange, true);
    return true;
}

void exchange_resume(struct exchange *exchange)
{
    struct suspension *suspension = exchange->suspension;
    suspension->is_resuming = true;
    exchange_pause_body(exchange, false);
    struct request request;
    request_unpack(suspension->request, &request);
    call_with_request(exchange, &request, exchange->handler->head);
    if (!suspension->is_over && suspension->body.length > 0) {
        struct buffer body = suspension->body;
        suspension->body = (struct buffer){0};
        exchange_receive_body(exchange, buffer_text(&body));
        buffer_free(&body);
    }
    /* NOLINTBEGIN(clang-analyzer-unix.Malloc): freeing the exchange sets is_over. */
    if (!suspension->is_over && suspension->has_end) {
        suspension->has_end = false;
        exchange_receive_end(exchange);
    }
    if (!suspension->is_over)
        exchange->suspension = NULL;
    /* NOLINTEND(clang-analyzer-unix.Malloc) */
    free_suspension(suspension);
}

static void abort_handler(struct exchange *exchange)
{
    if (is_suspended(exchange))
        callback_call(exchange->suspension->cancel);
    if (exchange->handler->abort && (exchange->state || !is_suspended(exchange)))
        exchange->handler->abort(exchange);
}

void exchange_fail(struct exchange *exchange, const struct error *error)
{
    abort_handler(exchange);
    exchange_respond_error(exchange, error);
}

void exchange_cancel(struct exchange *exchange)
{
    if (!exchange)
        return;
    abort_handler(exchange);
    free_exchange(exchange);
}

void exchange_respond(struct exchange *exchange, struct response *response)
{
    refusal_notes_answered(exchange, response);
    /* A 503 would stop an EventSource for good, whereas it retries after a closed connection. */
    if (response->body.failed || (serves_event_sources(exchange) && response->status == 503))
        connection_close(exchange->connection, REASON_OVERLOADED);
    exchange->ops->respond(exchange->owner, response, exchange->head_only);
    buffer_free(&response->body);
    free_exchange(exchange);
}

void exchange_respond_error(struct exchange *exchange, const struct error *error)
{
    struct response response;
    response_error(&response, error, &exchange->cors);
    exchange_respond(exchange, &response);
}

struct subscriber_connection exchange_describe_connection(const struct exchange *exchange)
{
    struct worker *worker = exchange->worker;
    struct connection *connection = exchange->connection;
    struct peer *peer = connection_peer(connection);
    socket_identity_complete(&peer->socket, connection->fd, worker->network_namespace);
    return (struct subscriber_connection){
        .socket = peer->socket,
        .is_proxied = peer->proxied.is_known || exchange->is_forwarded,
        /* X-Forwarded-For has no port, so the connection's is shown with its address. */
        .client = {exchange->notes.client, exchange->notes.port},
        .tls = connection->tls != NULL,
        .descriptors_are_low = acceptor_is_nearly_full(worker),
    };
}

void exchange_open_stream(struct exchange *exchange, struct response *head,
                          const struct subscriber *subscriber)
{
    assert(exchange->handler->opens_streams && !head->body.bytes);
    struct worker *worker = exchange->worker;
    struct connection *connection = exchange->connection;
    if (exchange->needs_charset)
        response_declare_charset(head);
    /* A closed connection has already detached its streams, and would never detach this one. */
    if (exchange->head_only || connection->closed) {
        exchange_respond(exchange, head);
        return;
    }
    const struct subscriber_connection carrier = exchange_describe_connection(exchange);
    struct transport transport;
    const char *shed_cause = exchange->ops->begin_stream(exchange->owner, head, &transport)
                                 ? stream_subscribe(worker, subscriber, &carrier, &transport)
                                 : NULL;
    if (shed_cause)
        refusal_notes_shed(exchange, subscriber, shed_cause);
    free_exchange(exchange);
}

void exchange_pause_body(struct exchange *exchange, bool paused)
{
    if (exchange->paused == paused)
        return;
    exchange->paused = paused;
    exchange->ops->pause_changed(exchange->owner);
}
