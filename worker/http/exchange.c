/* The one dispatch between the HTTP versions (exchange.h) and the handlers (handler.h). */
#include "worker/http/exchange.h"

#include "worker/http/cors.h"
#include "worker/net/accept.h"
#include "worker/net/socket_identity.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

struct exchange *exchange_new(struct connection *connection, const struct request *request,
                              const struct handler *handler, const struct exchange_ops *ops,
                              void *owner)
{
    const struct config *config = connection->worker->config;
    struct cors_grant cors = cors_grant_for(config, request->origin);
    struct exchange *exchange = malloc(sizeof *exchange + cors.origin.length);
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
    exchange->cors.origin = text_copy(exchange->origin, cors.origin);
    return exchange;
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

void exchange_receive_head(struct exchange *exchange, const struct request *request)
{
    const char *coding = exchange->handler->body ? find_coding(request) : NULL;
    if (coding) {
        refuse_coding(exchange, coding);
        return;
    }
    exchange->needs_charset = exchange->handler->opens_streams && needs_charset(request);
    exchange->handler->head(exchange, request);
}

void exchange_receive_body(struct exchange *exchange, struct text piece)
{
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
    if (exchange->handler->end)
        exchange->handler->end(exchange);
}

static void abort_handler(struct exchange *exchange)
{
    if (exchange->handler->abort)
        exchange->handler->abort(exchange);
}

void exchange_fail(struct exchange *exchange, const struct error *error)
{
    abort_handler(exchange);
    exchange_respond_error(exchange, error);
}

void exchange_cancel(struct exchange *exchange)
{
    if (exchange)
        abort_handler(exchange);
    free(exchange);
}

void exchange_respond(struct exchange *exchange, struct response *response)
{
    /* A 503 would stop an EventSource for good, whereas it retries after a closed connection. */
    if (response->body.failed || (exchange->handler->opens_streams && response->status == 503))
        connection_close(exchange->connection, REASON_OVERLOADED);
    exchange->ops->respond(exchange->owner, response, exchange->head_only);
    buffer_free(&response->body);
    free(exchange);
}

void exchange_respond_error(struct exchange *exchange, const struct error *error)
{
    struct response response;
    response_error(&response, error, &exchange->cors);
    exchange_respond(exchange, &response);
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
    socket_identity_complete(connection->socket, connection->fd, worker->network_namespace);
    const struct subscriber_connection carrier = {
        .socket = *connection->socket,
        .tls = connection->tls != NULL,
        .descriptors_are_low = acceptor_is_nearly_full(worker),
    };
    struct transport transport;
    if (exchange->ops->begin_stream(exchange->owner, head, &transport))
        stream_subscribe(worker, subscriber, &carrier, &transport);
    free(exchange);
}

void exchange_pause_body(struct exchange *exchange, bool paused)
{
    if (exchange->paused == paused)
        return;
    exchange->paused = paused;
    exchange->ops->pause_changed(exchange->owner);
}

const struct ip *exchange_peer(const struct exchange *exchange)
{
    return exchange->connection->is_unix ? NULL : &exchange->connection->socket->peer_ip;
}
