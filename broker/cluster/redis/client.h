/* The way to the Redis master: two pipelined connections to one server, which come up and go down
 * together. It finds the server (also through Sentinel), logs in, checks that it is a master, and
 * reconnects with back-off. Nothing in it blocks, and no message of its holds a password.
 *
 * Hooks and replies come from the loop, never from inside one of these calls but redis_client_free.
 */
#pragma once

#include "base/config/config.h"

#include <hiredis/hiredis.h>

struct event_base;
struct redis_client;

/* Commands queue behind a blocking read, so that has a connection of its own. */
enum redis_purpose {
    REDIS_FOR_COMMANDS,
    REDIS_FOR_READING,
    REDIS_PURPOSE_COUNT,
};

struct redis_client_hooks {
    void *context;
    void (*up)(void *context);
    /* After an `up`, and after every waiting reply has been given as NULL. */
    void (*down)(void *context);
};

/* `reply` is NULL if the link went down first: the command may or may not have run. */
typedef void redis_replied(void *context, uint64_t tag, const redisReply *reply);

struct redis_command {
    const struct text *arguments;
    size_t argument_count;
    uint64_t blocks_ms;     /* how long Redis may rightly take, on top of redis.timeout */
    redis_replied *replied; /* or NULL */
    void *context;
    uint64_t tag;
};

/* Checks the URL, the sentinels and the certificates. Opens no connection. */
bool redis_client_check(const struct config *config, struct error *error);

/* Keeps nothing of the config. Starts connecting once the loop runs. */
struct redis_client *redis_client_new(struct event_base *base, const struct config *config,
                                      const struct redis_client_hooks *hooks, struct error *error);
/* Gives every waiting reply as NULL, and calls no hook. Not from inside a hook or a reply. */
void redis_client_free(struct redis_client *client);

/* Why the link is not up, for people; NULL while it is. */
const char *redis_client_error(const struct redis_client *client);

/* Copies the words. False if the link is not up or memory ran out: nothing was sent, and no reply
 * will come. A lane's replies keep their order, and the caller bounds how many it awaits. A late
 * reply, or one that says that the server is no longer the master, takes the link down. */
bool redis_client_send(struct redis_client *client, enum redis_purpose purpose,
                       const struct redis_command *command);

/* Takes the link down, to be made again. It is not up from this call on. */
void redis_client_drop(struct redis_client *client, const char *cause);
