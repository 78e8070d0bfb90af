/* One pipelined connection to a Redis server or sentinel. hiredis only decodes the replies. The
 * socket is a libevent bufferevent, because hiredis 0.14 has no TLS and no timeouts, and blocks
 * while it resolves a name. */
#pragma once

#include "broker/cluster/redis/client.h"
#include "broker/cluster/redis/url_and_tls.h"

struct redis_connection;

/* Called at most once. It must not free the connection. No reply is delivered after it. */
typedef void redis_failed(void *context, const char *cause);

struct redis_connect_options {
    const struct redis_target *target;
    const struct redis_address *server;
    const struct redis_login *login;
    unsigned attempt; /* picks among the addresses of a name */
    redis_failed *failed;
    /* May be NULL. Called before `failed` if a cluster-mode server names another for our keys. */
    void (*redirected)(void *context, const struct redis_address *server);
    void *context;
};

/* Commands may be sent at once; they are queued behind the login. Returns NULL if out of memory or
 * descriptors. */
struct redis_connection *redis_connection_open(struct event_base *base,
                                               const struct redis_connect_options *options);

/* Calls each pending reply callback with NULL. Does nothing for NULL. */
void redis_connection_close(struct redis_connection *connection);

/* Returns false if out of memory or if the connection has failed. No reply will come then. */
bool redis_connection_send(struct redis_connection *connection,
                           const struct redis_command *command);

/* Marks the connection as failed and calls `failed`, with the server's address in front of the
 * message. A second call does nothing. */
void redis_connection_fail(struct redis_connection *connection, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
