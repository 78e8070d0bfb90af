/* A client for the Redis master. It holds a few pipelined connections to one server, which are
 * opened and closed together. It finds the server (directly, through Sentinel, or by following a
 * cluster-mode server's redirection), logs in, checks that the server is a master, and reconnects
 * with back-off. It never blocks, and its messages never contain a password.
 *
 * Hooks and reply callbacks are called from the event loop, never from inside these functions. The
 * one exception is redis_client_free. */
#pragma once

#include "base/config/config.h"
#include "broker/cluster/redis/protocol.h"
#include "broker/cluster/redis/server_info.h"

#include <hiredis/hiredis.h>

struct event_base;
struct redis_client;

/* A blocking or long read would delay every command behind it, so each has its own connection. */
enum redis_purpose {
    REDIS_FOR_COMMANDS,
    REDIS_FOR_READING,
    REDIS_FOR_UPKEEP,
    REDIS_PURPOSE_COUNT,
};

struct redis_client_hooks {
    void *context;
    void (*up)(void *context);
    /* Called only after an `up`, once every pending reply callback has been called with NULL. */
    void (*down)(void *context);
    /* redis_client_refresh has had its answer. May be NULL if that is never called. */
    void (*refreshed)(void *context);
};

/* `reply` is NULL if the connection was lost first. The command may or may not have run. */
typedef void redis_replied(void *context, uint64_t tag, const redisReply *reply);

struct redis_command {
    const struct text *arguments;
    size_t argument_count;
    const struct redis_arguments *lists; /* further arguments */
    size_t list_count;
    /* If not 0, an array reply is not decoded. It arrives as a string of at most this many bytes of
     * the protocol, and the rest is dropped. Read it with the functions of protocol.h. */
    size_t raw_bytes;
    uint64_t blocks_ms;     /* how long the command may block, on top of redis.timeout */
    redis_replied *replied; /* or NULL */
    void *context;
    uint64_t tag;
};

/* The arguments and their number, for the initialiser of a struct redis_command. */
#define ARGUMENTS(array) .arguments = (array), .argument_count = COUNT_OF(array)

/* Checks the URL, the sentinels and the certificates. Opens no connection. */
bool redis_client_check(const struct config *config, struct error *error);

/* Copies what it needs from the config. It starts connecting once the loop runs. */
struct redis_client *redis_client_new(struct event_base *base, const struct config *config,
                                      const struct redis_client_hooks *hooks, struct error *error);
/* Calls every pending reply callback with NULL, but calls no hook. Do not call this from a hook or
 * a reply callback. Does nothing for NULL. */
void redis_client_free(struct redis_client *client);

/* Returns a message that says why Redis is not connected, or NULL while it is. */
const char *redis_client_error(const struct redis_client *client);

/* Sends a command, copying its arguments. Returns false if Redis is not connected or memory ran
 * out; then nothing was sent and no reply will come.
 *
 * Replies on one connection arrive in order. The caller must limit how many are outstanding. The
 * client disconnects if a reply is late, or says that the server is no longer the master. */
bool redis_client_send(struct redis_client *client, enum redis_purpose purpose,
                       const struct redis_command *command);

/* What the server said about itself when the client connected, or was last refreshed. */
const struct redis_server_info *redis_client_server(const struct redis_client *client);
/* Asks the server about itself again, unless that is under way already. */
void redis_client_refresh(struct redis_client *client);

/* Disconnects, and reconnects after a pause. The client counts as disconnected from this call
 * on. */
void redis_client_drop(struct redis_client *client, const char *cause);

/* Absent unless the reply is a string. */
static inline struct text redis_reply_text(const redisReply *reply)
{
    return reply->type == REDIS_REPLY_STRING ? (struct text){reply->str, (size_t)reply->len}
                                             : TEXT_ABSENT;
}

static inline bool redis_reply_is_array(const redisReply *reply, size_t least)
{
    return reply->type == REDIS_REPLY_ARRAY && reply->elements >= least;
}

/* Describes a reply that is not the expected one. */
static inline const char *redis_reply_error(const redisReply *reply)
{
    return reply->type == REDIS_REPLY_ERROR && reply->str ? reply->str
                                                          : "its answer makes no sense";
}
