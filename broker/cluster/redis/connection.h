/* One pipelined connection to a Redis server or sentinel. hiredis formats and parses; the socket is
 * libevent's, because hiredis 0.14 has no TLS, no time-outs, and blocks to resolve a name. */
#pragma once

#include "broker/cluster/redis/client.h"
#include "broker/cluster/redis/url_and_tls.h"

struct redis_connection;

/* Comes at most once, and must not free the connection. No reply is given after it. */
typedef void redis_failed(void *context, const char *cause);

struct redis_connect_options {
    const struct redis_target *target;
    const struct redis_address *server;
    const struct redis_login *login;
    unsigned attempt; /* picks among the addresses of a name */
    redis_failed *failed;
    void *context;
};

/* Commands may be sent at once; they follow the login. NULL without memory or descriptors. */
struct redis_connection *redis_connection_open(struct event_base *base,
                                               const struct redis_connect_options *options);

/* Gives each waiting reply as NULL. Harmless for NULL. */
void redis_connection_close(struct redis_connection *connection);

/* False without memory, or after a failure: no reply will come. */
bool redis_connection_send(struct redis_connection *connection,
                           const struct redis_command *command);

/* Reports a failure, with the server's address before `cause`. A repeat is harmless. */
void redis_connection_fail(struct redis_connection *connection, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

static inline struct text redis_reply_text(const redisReply *reply)
{
    return (struct text){reply->str, (size_t)reply->len};
}
