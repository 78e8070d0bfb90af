/* The client cycles through the states of enum client_state, driven by one timer. It is up once
 * every connection's INFO has said that the server is a master. */
#include "broker/cluster/redis/client.h"

#include "base/os/loop.h"
#include "base/util/clock.h"
#include "broker/cluster/redis/connection.h"
#include "broker/cluster/redis/sentinel.h"

#include <event2/event.h>
#include <stdio.h>
#include <stdlib.h>

#define FIRST_PAUSE_MS 20
#define LONGEST_PAUSE_MS 1000
/* The back-off is reset only if the connections stayed up for this long. */
#define STABLE_MS 2000

enum client_state {
    CLIENT_PAUSED, /* the timer will open the connections */
    CLIENT_CONNECTING,
    CLIENT_UP,
    CLIENT_CLOSING, /* the timer will close the connections, outside their own callbacks */
};

struct redis_client {
    struct event_base *base;
    struct redis_target target;
    struct redis_client_hooks hooks;
    struct redis_sentinel *sentinel; /* or NULL */
    char *stream_key;
    /* Where a cluster-mode server has said that the stream is. Its port is 0 if none has. */
    struct redis_address redirection;
    bool is_redirection_untried;
    struct redis_server_info server;
    bool is_refreshing;
    struct event *timer;
    enum client_state state;
    struct redis_connection *connections[REDIS_PURPOSE_COUNT];
    size_t connections_ready;
    unsigned attempt;
    uint64_t pause_ms;
    uint64_t up_since_ms; /* 0 unless these connections were up */
    char error[640];
};

void redis_client_drop(struct redis_client *client, const char *cause)
{
    if (client->state != CLIENT_CONNECTING && client->state != CLIENT_UP)
        return;
    char error[sizeof client->error];
    (void)snprintf(error, sizeof error, "Redis is unavailable: %s", cause);
    if (client->state == CLIENT_UP || strcmp(error, client->error) != 0)
        logging_warning("%s", error);
    memcpy(client->error, error, sizeof error);
    client->state = CLIENT_CLOSING;
    event_active(client->timer, EV_TIMEOUT, 0);
}

static void on_failed(void *client, const char *cause)
{
    redis_client_drop(client, cause);
}

static void on_selected(void *context, uint64_t purpose, const redisReply *reply)
{
    struct redis_client *client = context;
    if (reply && reply->type == REDIS_REPLY_ERROR)
        redis_connection_fail(client->connections[purpose], "%s", reply->str);
}

static void on_redirected(void *context, const struct redis_address *server)
{
    struct redis_client *client = context;
    client->redirection = *server;
    client->is_redirection_untried = true;
}

/* Returns false, and fails the connection, unless the server is a master. */
static bool take_info(struct redis_client *client, enum redis_purpose purpose,
                      const redisReply *reply)
{
    if (reply->type != REDIS_REPLY_STRING) {
        redis_connection_fail(client->connections[purpose], "%s", redis_reply_error(reply));
        return false;
    }
    redis_server_info_parse(redis_reply_text(reply), &client->server);
    if (client->server.is_replica)
        redis_connection_fail(client->connections[purpose], "is not a master");
    return !client->server.is_replica;
}

static void on_first_info(void *context, uint64_t purpose, const redisReply *reply)
{
    struct redis_client *client = context;
    if (reply && client->state == CLIENT_CONNECTING && take_info(client, purpose, reply) &&
        ++client->connections_ready == REDIS_PURPOSE_COUNT) {
        client->state = CLIENT_UP;
        client->up_since_ms = clock_monotonic_ms();
        logging_info("connected to Redis");
        client->hooks.up(client->hooks.context);
    }
}

static bool open_connection(struct redis_client *client, enum redis_purpose purpose,
                            const struct redis_address *server)
{
    char digits[DECIMAL_BYTES];
    const struct text select[] = {TEXT("SELECT"), text_decimal(client->target.database, digits)};
    /* If another cluster-mode server has the stream, this is answered with a redirection. */
    const struct text exists[] = {TEXT("EXISTS"), text_from(client->stream_key)};
    const struct text info[] = {TEXT("INFO")};
    struct redis_command commands[] = {
        {ARGUMENTS(select), .replied = on_selected},
        {ARGUMENTS(exists)},
        {ARGUMENTS(info), .replied = on_first_info},
    };
    struct redis_connect_options options = {.target = &client->target,
                                            .server = server,
                                            .login = &client->target.login,
                                            .attempt = client->attempt,
                                            .failed = on_failed,
                                            .redirected = on_redirected,
                                            .context = client};
    client->connections[purpose] = redis_connection_open(client->base, &options);
    bool sent = client->connections[purpose] != NULL;
    for (size_t i = client->target.database == 0 ? 1 : 0; sent && i < COUNT_OF(commands); i++) {
        commands[i].context = client;
        commands[i].tag = purpose;
        sent = redis_connection_send(client->connections[purpose], &commands[i]);
    }
    return sent;
}

/* In cluster mode, any server can say where the stream is. So if the one in redis.url does not
 * answer, the last master's replica is tried in turn. Returns NULL if no sentinel has answered. */
static const struct redis_address *pick_server(struct redis_client *client)
{
    if (client->sentinel)
        return redis_sentinel_master(client->sentinel);
    if (client->is_redirection_untried) {
        client->is_redirection_untried = false;
        return &client->redirection;
    }
    const struct redis_address *known[3] = {&client->target.server};
    size_t count = 1;
    if (client->redirection.port != 0)
        known[count++] = &client->redirection;
    if (client->server.is_cluster_mode && client->server.replica.port != 0)
        known[count++] = &client->server.replica;
    return known[client->attempt % count];
}

static void open_connections(struct redis_client *client)
{
    const struct redis_address *server = pick_server(client);
    client->state = CLIENT_CONNECTING;
    client->connections_ready = 0;
    if (!server)
        redis_client_drop(client, redis_sentinel_error(client->sentinel));
    else if (!open_connection(client, REDIS_FOR_COMMANDS, server) ||
             !open_connection(client, REDIS_FOR_READING, server) ||
             !open_connection(client, REDIS_FOR_UPKEEP, server))
        redis_client_drop(client, "out of memory or descriptors");
}

static void close_connections(struct redis_client *client)
{
    client->state = CLIENT_PAUSED;
    for (size_t purpose = 0; purpose < REDIS_PURPOSE_COUNT; purpose++) {
        redis_connection_close(client->connections[purpose]);
        client->connections[purpose] = NULL;
    }
}

static void close_and_retry(struct redis_client *client)
{
    uint64_t up_since_ms = client->up_since_ms;
    client->up_since_ms = 0;
    close_connections(client);
    if (up_since_ms) {
        client->hooks.down(client->hooks.context);
    } else {
        client->attempt++;
        if (client->sentinel)
            redis_sentinel_try_next(client->sentinel);
    }
    if (up_since_ms && clock_monotonic_ms() - up_since_ms >= STABLE_MS)
        client->pause_ms = FIRST_PAUSE_MS;
    uint64_t pause_ms = client->is_redirection_untried ? FIRST_PAUSE_MS : client->pause_ms;
    client->pause_ms = min_u64(client->pause_ms * 2, LONGEST_PAUSE_MS);
    if (!loop_set_timer(client->timer, pause_ms))
        event_active(client->timer, EV_TIMEOUT, 0);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct redis_client *client = context;
    if (client->state == CLIENT_CLOSING)
        close_and_retry(client);
    else if (client->state == CLIENT_PAUSED)
        open_connections(client);
}

static void on_master_moved(void *context)
{
    struct redis_client *client = context;
    client->pause_ms = FIRST_PAUSE_MS;
    if (client->state == CLIENT_PAUSED)
        event_active(client->timer, EV_TIMEOUT, 0);
    else
        redis_client_drop(client, "the sentinels name another master");
}

bool redis_client_check(const struct config *config, struct error *error)
{
    struct redis_target target;
    bool valid = redis_target_load(&target, config, error);
    redis_target_free(&target);
    return valid;
}

static bool start(struct redis_client *client)
{
    client->timer = evtimer_new(client->base, on_timer, client);
    if (client->timer && client->target.sentinel_count > 0)
        client->sentinel =
            redis_sentinel_new(client->base, &client->target, on_master_moved, client);
    /* With sentinels, their first answer starts the connection. The timer then only serves to
     * report that no sentinel has answered. */
    return client->timer && (client->sentinel || client->target.sentinel_count == 0) &&
           loop_set_timer(client->timer, client->sentinel ? LONGEST_PAUSE_MS : 0);
}

struct redis_client *redis_client_new(struct event_base *base, const struct config *config,
                                      const struct redis_client_hooks *hooks, struct error *error)
{
    struct redis_client *client = malloc(sizeof *client);
    error_set(error, ERROR_UNAVAILABLE, "redis: out of memory");
    if (!client)
        return NULL;
    *client = (struct redis_client){.base = base,
                                    .hooks = *hooks,
                                    .stream_key = strdup(config->redis.stream),
                                    .pause_ms = FIRST_PAUSE_MS,
                                    .error = "Redis is unavailable: still connecting"};
    if (client->stream_key && redis_target_load(&client->target, config, error) && start(client))
        return client;
    redis_client_free(client);
    return NULL;
}

void redis_client_free(struct redis_client *client)
{
    if (!client)
        return;
    close_connections(client);
    redis_sentinel_free(client->sentinel);
    if (client->timer)
        event_free(client->timer);
    redis_target_free(&client->target);
    free(client->stream_key);
    free(client);
}

const char *redis_client_error(const struct redis_client *client)
{
    return client->state == CLIENT_UP ? NULL : client->error;
}

bool redis_client_send(struct redis_client *client, enum redis_purpose purpose,
                       const struct redis_command *command)
{
    return client->state == CLIENT_UP &&
           redis_connection_send(client->connections[purpose], command);
}

const struct redis_server_info *redis_client_server(const struct redis_client *client)
{
    return &client->server;
}

static void on_refreshed(void *context, uint64_t tag, const redisReply *reply)
{
    (void)tag;
    struct redis_client *client = context;
    client->is_refreshing = false;
    if (reply && take_info(client, REDIS_FOR_COMMANDS, reply))
        client->hooks.refreshed(client->hooks.context);
}

void redis_client_refresh(struct redis_client *client)
{
    struct redis_command info = {.arguments = &TEXT("INFO"),
                                 .argument_count = 1,
                                 .replied = on_refreshed,
                                 .context = client};
    if (!client->is_refreshing)
        client->is_refreshing = redis_client_send(client, REDIS_FOR_COMMANDS, &info);
}
