#include "broker/cluster/redis/client.h"

#include "base/os/loop.h"
#include "base/util/clock.h"
#include "broker/cluster/redis/connection.h"
#include "broker/cluster/redis/sentinel.h"

#include <event2/event.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define FIRST_PAUSE_MS 20
#define LONGEST_PAUSE_MS 1000
/* A link that falls sooner than this does not start the back-off afresh. */
#define STEADY_MS 2000

enum link_state {
    LINK_PAUSED, /* the timer connects */
    LINK_CONNECTING,
    LINK_UP,
    LINK_FALLING, /* the timer closes the connections, outside their callbacks */
};

struct redis_link {
    struct event_base *base;
    struct redis_target target;
    struct redis_link_hooks hooks;
    struct redis_sentinel *sentinel; /* or NULL */
    struct event *timer;
    enum link_state state;
    struct redis_connection *lanes[LANE_COUNT];
    size_t lanes_ready;
    unsigned attempt;
    uint64_t pause_ms;
    uint64_t up_since_ms; /* 0 unless these connections were up */
    char error[640];
};

void redis_link_drop(struct redis_link *link, const char *cause)
{
    if (link->state != LINK_CONNECTING && link->state != LINK_UP)
        return;
    char error[sizeof link->error];
    (void)snprintf(error, sizeof error, "Redis is unavailable: %s", cause);
    if (link->state == LINK_UP || strcmp(error, link->error) != 0)
        logging_warning("%s", error);
    memcpy(link->error, error, sizeof error);
    link->state = LINK_FALLING;
    event_active(link->timer, EV_TIMEOUT, 0);
}

static void on_failed(void *link, const char *cause)
{
    redis_link_drop(link, cause);
}

static void on_selected(void *context, uint64_t lane, const redisReply *reply)
{
    struct redis_link *link = context;
    if (reply && reply->type == REDIS_REPLY_ERROR)
        redis_connection_fail(link->lanes[lane], "%s", reply->str);
}

static void on_role(void *context, uint64_t lane, const redisReply *reply)
{
    struct redis_link *link = context;
    if (!reply || link->state != LINK_CONNECTING)
        return;
    if (reply->type != REDIS_REPLY_ARRAY || reply->elements == 0 ||
        !text_equals(redis_reply_text(reply->element[0]), TEXT("master"))) {
        redis_connection_fail(link->lanes[lane], "%s",
                              reply->type == REDIS_REPLY_ERROR ? reply->str : "is not a master");
    } else if (++link->lanes_ready == LANE_COUNT) {
        link->state = LINK_UP;
        link->up_since_ms = clock_monotonic_ms();
        logging_info("connected to Redis");
        link->hooks.up(link->hooks.context);
    }
}

static bool open_lane(struct redis_link *link, enum redis_lane lane,
                      const struct redis_endpoint *server)
{
    char database[24];
    (void)snprintf(database, sizeof database, "%" PRIu64, link->target.database);
    struct text select_words[] = {TEXT("SELECT"), text_from(database)};
    struct redis_command select = {.words = select_words,
                                   .word_count = 2,
                                   .replied = on_selected,
                                   .context = link,
                                   .tag = lane};
    struct redis_command role = {
        .words = &TEXT("ROLE"), .word_count = 1, .replied = on_role, .context = link, .tag = lane};
    struct redis_dial dial = {&link->target, server,    &link->target.login,
                              link->attempt, on_failed, link};
    link->lanes[lane] = redis_connection_open(link->base, &dial);
    return link->lanes[lane] &&
           (link->target.database == 0 || redis_connection_send(link->lanes[lane], &select)) &&
           redis_connection_send(link->lanes[lane], &role);
}

static void connect_lanes(struct redis_link *link)
{
    const struct redis_endpoint *server =
        link->sentinel ? redis_sentinel_master(link->sentinel) : &link->target.server;
    link->state = LINK_CONNECTING;
    link->lanes_ready = 0;
    if (!server)
        redis_link_drop(link, redis_sentinel_error(link->sentinel));
    else if (!open_lane(link, LANE_COMMANDS, server) || !open_lane(link, LANE_READING, server))
        redis_link_drop(link, "out of memory or descriptors");
}

static void close_lanes(struct redis_link *link)
{
    link->state = LINK_PAUSED;
    for (size_t lane = 0; lane < LANE_COUNT; lane++) {
        redis_connection_close(link->lanes[lane]);
        link->lanes[lane] = NULL;
    }
}

static void fall(struct redis_link *link)
{
    uint64_t up_since_ms = link->up_since_ms;
    link->up_since_ms = 0;
    close_lanes(link);
    if (up_since_ms) {
        link->hooks.down(link->hooks.context);
    } else {
        link->attempt++;
        if (link->sentinel)
            redis_sentinel_doubt(link->sentinel);
    }
    if (up_since_ms && clock_monotonic_ms() - up_since_ms >= STEADY_MS)
        link->pause_ms = FIRST_PAUSE_MS;
    uint64_t pause_ms = link->pause_ms;
    link->pause_ms = min_u64(link->pause_ms * 2, LONGEST_PAUSE_MS);
    if (!loop_set_timer(link->timer, pause_ms))
        event_active(link->timer, EV_TIMEOUT, 0);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct redis_link *link = context;
    if (link->state == LINK_FALLING)
        fall(link);
    else if (link->state == LINK_PAUSED)
        connect_lanes(link);
}

static void on_master_moved(void *context)
{
    struct redis_link *link = context;
    link->pause_ms = FIRST_PAUSE_MS;
    if (link->state == LINK_PAUSED)
        event_active(link->timer, EV_TIMEOUT, 0);
    else
        redis_link_drop(link, "the sentinels name another master");
}

bool redis_link_check(const struct config *config, struct error *error)
{
    struct redis_target target;
    bool valid = redis_target_load(&target, config, error);
    redis_target_free(&target);
    return valid;
}

static bool start(struct redis_link *link)
{
    link->timer = evtimer_new(link->base, on_timer, link);
    if (link->timer && link->target.sentinel_count > 0)
        link->sentinel = redis_sentinel_new(link->base, &link->target, on_master_moved, link);
    /* With sentinels the first answer starts it, and this only reports that none has come. */
    return link->timer && (link->sentinel || link->target.sentinel_count == 0) &&
           loop_set_timer(link->timer, link->sentinel ? LONGEST_PAUSE_MS : 0);
}

struct redis_link *redis_link_new(struct event_base *base, const struct config *config,
                                  const struct redis_link_hooks *hooks, struct error *error)
{
    struct redis_link *link = malloc(sizeof *link);
    error_set(error, ERROR_UNAVAILABLE, "redis: out of memory");
    if (!link)
        return NULL;
    *link = (struct redis_link){.base = base,
                                .hooks = *hooks,
                                .pause_ms = FIRST_PAUSE_MS,
                                .error = "Redis is unavailable: still connecting"};
    if (redis_target_load(&link->target, config, error) && start(link))
        return link;
    redis_link_free(link);
    return NULL;
}

void redis_link_free(struct redis_link *link)
{
    if (!link)
        return;
    close_lanes(link);
    redis_sentinel_free(link->sentinel);
    if (link->timer)
        event_free(link->timer);
    redis_target_free(&link->target);
    free(link);
}

const char *redis_link_error(const struct redis_link *link)
{
    return link->state == LINK_UP ? NULL : link->error;
}

bool redis_link_send(struct redis_link *link, enum redis_lane lane,
                     const struct redis_command *command)
{
    return link->state == LINK_UP && redis_connection_send(link->lanes[lane], command);
}
