/* Polls one sentinel at a time with SENTINEL GET-MASTER-ADDR-BY-NAME. */
#include "broker/cluster/redis/sentinel.h"

#include "base/os/loop.h"
#include "broker/cluster/redis/connection.h"

#include <event2/event.h>
#include <stdio.h>
#include <stdlib.h>

#define ASK_EVERY_MS 250

struct redis_sentinel {
    struct event_base *base;
    const struct redis_target *target;
    void (*moved)(void *context);
    void *context;
    struct event *timer;
    struct redis_connection *connection;
    unsigned attempt;
    bool awaits_answer, has_failed, should_try_next;
    struct redis_address master; /* port 0 until one is known */
    char error[600];
};

static void on_failed(void *context, const char *cause)
{
    struct redis_sentinel *sentinel = context;
    sentinel->has_failed = true;
    (void)snprintf(sentinel->error, sizeof sentinel->error, "sentinel %s", cause);
}

static void on_answer(void *context, uint64_t tag, const redisReply *reply)
{
    (void)tag;
    struct redis_sentinel *sentinel = context;
    struct redis_address master;
    sentinel->awaits_answer = false;
    if (!reply)
        return;
    if (reply->type != REDIS_REPLY_ARRAY || reply->elements != 2 ||
        !redis_address_set(&master, redis_reply_text(reply->element[0]),
                           redis_reply_text(reply->element[1]))) {
        redis_connection_fail(sentinel->connection, "%s",
                              reply->type == REDIS_REPLY_ERROR
                                  ? reply->str
                                  : "knows no master by the name in redis.url");
    } else if (master.port != sentinel->master.port ||
               strcmp(master.host, sentinel->master.host) != 0) {
        sentinel->master = master;
        sentinel->moved(sentinel->context);
    }
}

static void connect_to_next(struct redis_sentinel *sentinel)
{
    const struct redis_target *target = sentinel->target;
    unsigned attempt = sentinel->attempt++;
    redis_connection_close(sentinel->connection);
    sentinel->has_failed = sentinel->should_try_next = false;
    sentinel->connection = redis_connection_open(
        sentinel->base, &(struct redis_connect_options){
                            .target = target,
                            .server = &target->sentinels[attempt % target->sentinel_count],
                            .login = &target->sentinel_login,
                            .attempt = (unsigned)(attempt / target->sentinel_count),
                            .failed = on_failed,
                            .context = sentinel,
                        });
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct redis_sentinel *sentinel = context;
    if (!sentinel->connection || sentinel->has_failed ||
        (sentinel->should_try_next && !sentinel->awaits_answer))
        connect_to_next(sentinel);
    struct text arguments[] = {TEXT("SENTINEL"), TEXT("GET-MASTER-ADDR-BY-NAME"),
                               text_from(sentinel->target->server.host)};
    struct redis_command question = {ARGUMENTS(arguments), .replied = on_answer,
                                     .context = sentinel};
    if (sentinel->connection && !sentinel->awaits_answer)
        sentinel->awaits_answer = redis_connection_send(sentinel->connection, &question);
}

struct redis_sentinel *redis_sentinel_new(struct event_base *base,
                                          const struct redis_target *target,
                                          void (*moved)(void *context), void *context)
{
    struct redis_sentinel *sentinel = malloc(sizeof *sentinel);
    if (!sentinel)
        return NULL;
    *sentinel =
        (struct redis_sentinel){.base = base,
                                .target = target,
                                .moved = moved,
                                .context = context,
                                .timer = event_new(base, -1, EV_PERSIST, on_timer, sentinel),
                                .error = "no sentinel has answered yet"};
    if (!sentinel->timer || !loop_set_timer(sentinel->timer, ASK_EVERY_MS)) {
        redis_sentinel_free(sentinel);
        return NULL;
    }
    event_active(sentinel->timer, 0, 0);
    return sentinel;
}

void redis_sentinel_free(struct redis_sentinel *sentinel)
{
    if (!sentinel)
        return;
    redis_connection_close(sentinel->connection);
    if (sentinel->timer)
        event_free(sentinel->timer);
    free(sentinel);
}

const struct redis_address *redis_sentinel_master(const struct redis_sentinel *sentinel)
{
    return sentinel->master.port ? &sentinel->master : NULL;
}

const char *redis_sentinel_error(const struct redis_sentinel *sentinel)
{
    return sentinel->error;
}

void redis_sentinel_try_next(struct redis_sentinel *sentinel)
{
    sentinel->should_try_next = true;
}
