/* The link's ups and downs, the lag, and the operations as cluster.lua takes them. */
#include "broker/cluster/node_internal.h"

#include "base/os/loop.h"
#include "base/util/clock.h"
#include "base/util/random.h"
#include "broker/publish/idempotency_keys.h"

#include <event2/event.h>
#include <stdlib.h>

/* Redis ends the waits that are due whenever the script runs, so this is also their precision. */
#define TICK_MS 100
#define FIRST_CONNECTION_MS 1000

static bool has_reached(const struct cluster *cluster, struct event_id id)
{
    return !event_id_is_before(cluster_position(cluster), id);
}

static void measure_lag(struct cluster *cluster)
{
    if (cluster->mark.epoch != 0 && has_reached(cluster, cluster->mark)) {
        cluster->complete_ms = cluster->mark_ms;
        cluster->mark.epoch = 0;
        log_writer_note_complete(cluster->writer, cluster->complete_ms);
    }
}

void cluster_heard(struct cluster *cluster, const struct event_id *head, uint64_t asked_ms)
{
    cluster->is_greeted = true;
    if (head) {
        cluster->head = *head;
        if (cluster->joined_at.epoch == 0)
            cluster->joined_at = *head;
        if (cluster->mark.epoch == 0) {
            cluster->mark = *head;
            cluster->mark_ms = asked_ms;
        }
        measure_lag(cluster);
    }
    follower_read(cluster);
}

void cluster_advanced(struct cluster *cluster)
{
    measure_lag(cluster);
    sender_release(cluster);
}

static void on_up(void *context)
{
    struct cluster *cluster = context;
    cluster->is_up = true;
    cluster->ups++;
    cluster->patient_until_ms = 0;
    sender_load_script(cluster);
    follower_load_revocations(cluster);
    sender_flush(cluster, true);
}

static void on_down(void *context)
{
    struct cluster *cluster = context;
    cluster->is_up = cluster->is_greeted = false;
    cluster->follower.count = 0; /* a backlog may hold larger entries than the last read did */
    cluster->sender.refusal.code = cluster->follower.refusal.code = ERROR_NONE;
    sender_release(cluster);
    sender_flush(cluster, false);
}

static void on_tick(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct cluster *cluster = context;
    sender_release(cluster);
    sender_flush(cluster, cluster->sender.in_flight == 0);
    follower_read(cluster);
}

static bool set_up(struct cluster *cluster, struct event_base *base, const struct config *config)
{
    cluster->stream = strdup(config->redis.stream);
    buffer_printf(&cluster->revocations_key, "%s:revoked", config->redis.stream);
    cluster->tick = event_new(base, -1, EV_PERSIST, on_tick, cluster);
    return sender_init(cluster, base) && cluster->stream && !cluster->revocations_key.failed &&
           cluster->tick && loop_set_timer(cluster->tick, TICK_MS) &&
           random_fill(&cluster->node, sizeof cluster->node) &&
           cluster_script_name(cluster->script_name);
}

struct cluster *cluster_new(struct event_base *base, const struct config *config,
                            struct log_writer *writer, struct store *store,
                            const struct cluster_hooks *hooks, struct error *error)
{
    error_set(error, ERROR_UNAVAILABLE, "redis: out of memory");
    struct cluster *cluster = malloc(sizeof *cluster);
    if (!cluster)
        return NULL;
    *cluster = (struct cluster){
        .hooks = *hooks,
        .writer = writer,
        .store = store,
        .max_events = config->redis.max_events,
        .replicas = config->redis.replicas,
        .timeout_ms = config->redis.timeout_ms,
        .patient_until_ms = clock_monotonic_ms() + FIRST_CONNECTION_MS,
        .complete_ms = clock_monotonic_ms(),
    };
    if (set_up(cluster, base, config))
        cluster->link = redis_link_new(base, config,
                                       &(struct redis_link_hooks){cluster, on_up, on_down}, error);
    if (cluster->link)
        return cluster;
    cluster_free(cluster);
    return NULL;
}

void cluster_free(struct cluster *cluster)
{
    if (!cluster)
        return;
    cluster->is_up = cluster->is_greeted = false;
    cluster->patient_until_ms = 0;
    struct redis_link *link = cluster->link;
    cluster->link = NULL;
    if (link)
        redis_link_free(link);
    store_drain(cluster->store);
    sender_free(cluster);
    if (cluster->tick)
        event_free(cluster->tick);
    buffer_free(&cluster->revocations_key);
    buffer_free(&cluster->scratch);
    free(cluster->stream);
    free(cluster);
}

/* With each goes how long Redis is to remember its end. */
static void add_topics(struct cluster *cluster, struct text topics)
{
    uint64_t count = 1;
    for (size_t i = 0; i < topics.length; i++)
        count += topics.bytes[i] == '\n';
    sender_add_number(cluster, count);
    for (struct text topic; text_split(&topics, '\n', &topic);) {
        sender_add_word(cluster, topic);
        sender_add_number(cluster, log_writer_max_age_ms(cluster->writer, topic));
    }
}

/* Adds the body that was encoded in `scratch`, which lasts until the next one. */
static struct text add_body(struct cluster *cluster)
{
    struct text body = buffer_text(&cluster->scratch);
    sender_add_word(cluster, body);
    cluster->sender.words.failed = cluster->sender.words.failed || cluster->scratch.failed;
    buffer_clear(&cluster->scratch);
    return body;
}

void cluster_publish(struct cluster *cluster, const struct draft *draft,
                     struct completion completion)
{
    const struct publication *publication = draft->publication;
    if (store_error(cluster->store)) { /* this node's subscribers would not get it */
        completion_fail(completion, store_error(cluster->store));
        return;
    }
    sender_add_word(cluster, publication->data.bytes ? TEXT("publish") : TEXT("finish"));
    if (publication->data.bytes) {
        uint64_t max_age_ms = log_writer_max_age_ms(cluster->writer, draft->topics);
        cluster_encode_event(&cluster->scratch, draft);
        add_body(cluster);
        sender_add_word(cluster, publication->key.bytes ? publication->key : TEXT(""));
        sender_add_number(cluster, draft->digest);
        sender_add_number(cluster, min_u64(max_age_ms, DEDUP_WINDOW_MS));
        sender_add_number(cluster, publication->final);
        sender_add_number(cluster, publication->finish_after_ms);
    }
    add_topics(cluster, draft->topics);
    sender_end_operation(cluster, TEXT_ABSENT, completion);
}

void cluster_revoke(struct cluster *cluster, const struct revocation *revocation,
                    struct completion completion)
{
    sender_add_word(cluster, TEXT("revoke"));
    cluster_encode_revocation(&cluster->scratch, cluster->node, revocation);
    struct text body = add_body(cluster);
    sender_add_number(cluster, revocation->until_ms);
    sender_end_operation(cluster, body, completion);
}

void cluster_close_streams(struct cluster *cluster, const struct stream_filter *filter,
                           struct completion completion)
{
    sender_add_word(cluster, TEXT("close"));
    cluster_encode_close(&cluster->scratch, cluster->node, filter);
    add_body(cluster);
    sender_end_operation(cluster, TEXT_ABSENT, completion);
}

void cluster_abandon(struct cluster *cluster, struct text topic)
{
    /* A node that lags cannot tell whether the topic has been silent. */
    if (!cluster->is_greeted || !cluster->follower.is_caught_up || cluster_is_congested(cluster))
        return;
    sender_add_word(cluster, TEXT("abandon"));
    add_topics(cluster, topic);
    sender_end_operation(cluster, TEXT_ABSENT, (struct completion){0});
}

static const char *current_error(const struct cluster *cluster)
{
    if (redis_link_error(cluster->link))
        return redis_link_error(cluster->link);
    if (cluster->sender.refusal.code != ERROR_NONE)
        return cluster->sender.refusal.message;
    if (cluster->follower.refusal.code != ERROR_NONE)
        return cluster->follower.refusal.message;
    if (cluster->joined_at.epoch == 0 || !has_reached(cluster, cluster->joined_at))
        return "this node is still catching up with Redis";
    return NULL;
}

void cluster_status(const struct cluster *cluster, struct history_status *out)
{
    struct event_id position = cluster_position(cluster);
    struct event_id head = cluster->head;
    bool lags = event_id_is_before(position, head);
    out->redis.enabled = true;
    out->redis.connected = cluster->is_up;
    out->redis.reconnects = cluster->ups > 0 ? cluster->ups - 1 : 0;
    if (lags)
        out->redis.lag_events =
            position.epoch == head.epoch ? head.number - position.number : head.number + 1;
    if (lags || !cluster->is_greeted)
        out->redis.lag_ms = clock_since(clock_monotonic_ms(), cluster->complete_ms);
    if (!out->error)
        out->error = current_error(cluster);
}
