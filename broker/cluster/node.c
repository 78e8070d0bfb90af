/* Handles Redis connecting and disconnecting, measures how far the log lags behind Redis, and
 * builds each operation's arguments in the order that sequencer.lua reads them. */
#include "broker/cluster/node_internal.h"

#include "base/os/loop.h"
#include "base/util/clock.h"
#include "base/util/random.h"

#include <event2/event.h>
#include <stdlib.h>

/* The script runs at least this often while Redis is connected. It fires the finish timers that are
 * due, so this is also their precision. */
#define TICK_MS 100
#define FIRST_CONNECTION_MS 1000

static bool has_reached(const struct cluster *cluster, struct event_id id)
{
    return !event_id_is_before(cluster_last_logged_id(cluster), id);
}

static void measure_lag(struct cluster *cluster)
{
    if (cluster->lag_target.epoch != 0 && has_reached(cluster, cluster->lag_target)) {
        cluster->complete_ms = cluster->lag_target_ms;
        cluster->lag_target.epoch = 0;
        log_writer_note_complete(cluster->writer, cluster->complete_ms);
    }
}

void cluster_on_script_reply(struct cluster *cluster, const struct event_id *last_id,
                             uint64_t asked_ms)
{
    cluster->script_has_run = true;
    if (last_id) {
        cluster->redis_last_id = *last_id;
        if (cluster->first_seen_id.epoch == 0)
            cluster->first_seen_id = *last_id;
        if (cluster->lag_target.epoch == 0) {
            cluster->lag_target = *last_id;
            cluster->lag_target_ms = asked_ms;
        }
        measure_lag(cluster);
    }
    stream_reader_read(cluster);
}

void cluster_on_log_advanced(struct cluster *cluster)
{
    measure_lag(cluster);
    batch_sender_answer_ready(cluster);
}

static void on_up(void *context)
{
    struct cluster *cluster = context;
    cluster->is_up = true;
    cluster->connect_count++;
    cluster->first_connect_deadline_ms = 0;
    batch_sender_load_script(cluster);
    stream_reader_load_revocations(cluster);
    batch_sender_flush(cluster, true);
}

static void on_down(void *context)
{
    struct cluster *cluster = context;
    cluster->is_up = cluster->script_has_run = false;
    /* Start with a small read again, since the backlog may hold larger entries than the last read
     * did. */
    cluster->reader.count = 0;
    cluster->sender.refusal.code = cluster->reader.refusal.code = ERROR_NONE;
    batch_sender_answer_ready(cluster);
    batch_sender_flush(cluster, false);
}

static void on_tick(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct cluster *cluster = context;
    batch_sender_answer_ready(cluster);
    batch_sender_flush(cluster, cluster->sender.in_flight == 0);
    stream_reader_read(cluster);
}

static bool set_up(struct cluster *cluster, struct event_base *base, const struct config *config)
{
    cluster->stream_key = strdup(config->redis.stream);
    buffer_printf(&cluster->revocations_key, "%s:revoked", config->redis.stream);
    cluster->tick = event_new(base, -1, EV_PERSIST, on_tick, cluster);
    return batch_sender_init(cluster, base) && cluster->stream_key &&
           !cluster->revocations_key.failed && cluster->tick &&
           loop_set_timer(cluster->tick, TICK_MS) &&
           random_fill(&cluster->node_id, sizeof cluster->node_id) &&
           cluster_script_init(&cluster->script);
}

struct cluster *cluster_new(struct event_base *base, const struct config *config,
                            struct log_writer *writer, struct group_commit *group_commit,
                            struct close_handler close_streams, struct event *batch_done,
                            struct error *error)
{
    error_set(error, ERROR_UNAVAILABLE, "redis: out of memory");
    struct cluster *cluster = malloc(sizeof *cluster);
    if (!cluster)
        return NULL;
    *cluster = (struct cluster){
        .close_streams = close_streams,
        .batch_done = batch_done,
        .writer = writer,
        .group_commit = group_commit,
        .max_events = config->redis.max_events,
        .replicas = config->redis.replicas,
        .timeout_ms = config->redis.timeout_ms,
        .first_connect_deadline_ms = clock_monotonic_ms() + FIRST_CONNECTION_MS,
        .complete_ms = clock_monotonic_ms(),
    };
    if (set_up(cluster, base, config))
        cluster->redis = redis_client_new(
            base, config, &(struct redis_client_hooks){cluster, on_up, on_down}, error);
    if (cluster->redis)
        return cluster;
    cluster_free(cluster);
    return NULL;
}

void cluster_free(struct cluster *cluster)
{
    if (!cluster)
        return;
    cluster->is_up = cluster->script_has_run = false;
    cluster->first_connect_deadline_ms = 0;
    struct redis_client *redis = cluster->redis;
    cluster->redis = NULL;
    if (redis)
        redis_client_free(redis);
    group_commit_flush(cluster->group_commit);
    batch_sender_free(cluster);
    if (cluster->tick)
        event_free(cluster->tick);
    buffer_free(&cluster->revocations_key);
    buffer_free(&cluster->scratch);
    buffer_free(&cluster->script.text);
    free(cluster->stream_key);
    free(cluster);
}

/* Adds the number of topics, and then each topic with the time for which Redis should remember that
 * it is finished. */
static void add_topics(struct cluster *cluster, struct text topics)
{
    uint64_t count = 1;
    for (size_t i = 0; i < topics.length; i++)
        count += topics.bytes[i] == '\n';
    batch_sender_add_number(cluster, count);
    for (struct text topic; text_split(&topics, '\n', &topic);) {
        batch_sender_add_text(cluster, topic);
        batch_sender_add_number(cluster, log_writer_max_age_ms(cluster->writer, topic));
    }
}

/* Adds the entry body that was encoded in `scratch`. The returned text is valid until `scratch` is
 * used again. */
static struct text add_body(struct cluster *cluster)
{
    struct text body = buffer_text(&cluster->scratch);
    batch_sender_add_text(cluster, body);
    cluster->sender.arguments.failed = cluster->sender.arguments.failed || cluster->scratch.failed;
    buffer_clear(&cluster->scratch);
    return body;
}

void cluster_publish(struct cluster *cluster, const struct publication *publication,
                     const struct record *event, uint64_t key_window_ms,
                     struct completion completion)
{
    /* The log cannot be written to, so this node's own subscribers would not get the event. */
    if (group_commit_error(cluster->group_commit)) {
        completion_fail(completion, group_commit_error(cluster->group_commit));
        return;
    }
    batch_sender_add_text(cluster, publication->data.bytes ? TEXT("publish") : TEXT("finish"));
    if (publication->data.bytes) {
        uint64_t max_age_ms = log_writer_max_age_ms(cluster->writer, event->topics);
        cluster_encode_event(&cluster->scratch, event, publication->event, publication->data);
        add_body(cluster);
        batch_sender_add_text(cluster, publication->key.bytes ? publication->key : TEXT(""));
        batch_sender_add_number(cluster, event->digest);
        batch_sender_add_number(cluster, min_u64(max_age_ms, key_window_ms));
        batch_sender_add_number(cluster, publication->final);
        batch_sender_add_number(cluster, publication->finish_after_ms);
    }
    add_topics(cluster, event->topics);
    batch_sender_end_operation(cluster, TEXT_ABSENT, completion);
}

void cluster_revoke(struct cluster *cluster, const struct revocation *revocation,
                    struct completion completion)
{
    batch_sender_add_text(cluster, TEXT("revoke"));
    cluster_encode_revocation(&cluster->scratch, cluster->node_id, revocation);
    struct text body = add_body(cluster);
    batch_sender_add_number(cluster, revocation->until_ms);
    batch_sender_end_operation(cluster, body, completion);
}

void cluster_close_streams(struct cluster *cluster, const struct stream_filter *filter,
                           struct completion completion)
{
    batch_sender_add_text(cluster, TEXT("close"));
    cluster_encode_close(&cluster->scratch, cluster->node_id, filter);
    add_body(cluster);
    batch_sender_end_operation(cluster, TEXT_ABSENT, completion);
}

void cluster_abandon(struct cluster *cluster, struct text topic)
{
    /* A node that lags behind Redis cannot tell whether the topic has really been silent. */
    if (!cluster->script_has_run || !cluster->reader.is_caught_up || cluster_is_congested(cluster))
        return;
    batch_sender_add_text(cluster, TEXT("abandon"));
    add_topics(cluster, topic);
    batch_sender_end_operation(cluster, TEXT_ABSENT, NO_COMPLETION);
}

static const char *current_error(const struct cluster *cluster)
{
    if (redis_client_error(cluster->redis))
        return redis_client_error(cluster->redis);
    if (cluster->sender.refusal.code != ERROR_NONE)
        return cluster->sender.refusal.message;
    if (cluster->reader.refusal.code != ERROR_NONE)
        return cluster->reader.refusal.message;
    if (cluster->first_seen_id.epoch == 0 || !has_reached(cluster, cluster->first_seen_id))
        return "this node is still catching up with Redis";
    return NULL;
}

void cluster_status(const struct cluster *cluster, struct history_status *out)
{
    struct event_id logged = cluster_last_logged_id(cluster);
    struct event_id redis_last_id = cluster->redis_last_id;
    bool lags = event_id_is_before(logged, redis_last_id);
    out->redis.enabled = true;
    out->redis.connected = cluster->is_up;
    out->redis.reconnects = cluster->connect_count > 0 ? cluster->connect_count - 1 : 0;
    if (lags)
        out->redis.lag_events = logged.epoch == redis_last_id.epoch
                                    ? redis_last_id.number - logged.number
                                    : redis_last_id.number + 1;
    if (lags || !cluster->script_has_run)
        out->redis.lag_ms = clock_since(clock_monotonic_ms(), cluster->complete_ms);
    if (!out->error)
        out->error = current_error(cluster);
}
