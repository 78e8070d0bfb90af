/* Starts and stops the parts of a node, follows the connection to Redis, and measures the lag. */
#include "broker/cluster/node_internal.h"

#include "base/os/loop.h"
#include "base/util/clock.h"
#include "base/util/random.h"

#include <event2/event.h>
#include <stdlib.h>

/* Each tick asks Redis for the timers that are due, so this is also their precision. */
#define TICK_MS 100
#define CONNECTION_WAIT_MS 1000
/* While the log cannot be written to, the revocations are read from their list this often. */
#define STALLED_RELOAD_MS 1000
#define LEAST_NOTES 10000
#define USUAL_NOTE_BYTES 128

static void measure_lag(struct cluster *cluster)
{
    if (cluster->lag_target.epoch != 0 && cluster_has_logged(cluster, cluster->lag_target)) {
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
    batch_sender_advance(cluster);
}

void cluster_expect_connection(struct cluster *cluster)
{
    cluster->connect_deadline_ms = clock_monotonic_ms() + CONNECTION_WAIT_MS;
}

static void on_up(void *context)
{
    struct cluster *cluster = context;
    cluster->is_up = true;
    cluster->connect_count++;
    cluster->connect_deadline_ms = 0;
    cluster->sender.wants_poll = true;
    cluster->sender.is_script_known = cluster->sender.is_server_checked = false;
    revocation_loader_start(cluster);
    batch_sender_advance(cluster);
}

static void on_down(void *context)
{
    struct cluster *cluster = context;
    cluster->is_up = cluster->script_has_run = cluster->sender.awaits_refresh = false;
    cluster->reader.count = 0;
    cluster->sender.refusal.code = cluster->reader.refusal.code = ERROR_NONE;
    cluster->full.state = ROOM_ENOUGH;
    batch_sender_advance(cluster);
}

static void on_refreshed(void *cluster)
{
    batch_sender_on_refreshed(cluster);
}

/* Reading the stream waits for the disk, but enforcing revocations must not. */
static void reload_revocations_if_stalled(struct cluster *cluster)
{
    uint64_t now_ms = clock_monotonic_ms();
    const struct stream_reader *reader = &cluster->reader;
    bool is_stalled = group_commit_error(cluster->group_commit) ||
                      (reader->is_committing && now_ms - reader->commit_started_ms >= TICK_MS);
    if (is_stalled && !cluster->revocations.is_loading &&
        now_ms - cluster->revocations.finished_ms >= STALLED_RELOAD_MS)
        revocation_loader_start(cluster);
}

static void on_tick(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct cluster *cluster = context;
    full_redis_tick(cluster);
    cluster->sender.wants_poll = true;
    batch_sender_advance(cluster);
    stream_reader_read(cluster);
    if (cluster->is_up) {
        /* Behind a proxy, the server can change while the connection stays. */
        redis_client_refresh(cluster->redis);
        reload_revocations_if_stalled(cluster);
    }
}

static bool set_up(struct cluster *cluster, struct event_base *base, const struct config *config)
{
    cluster->tick = event_new(base, -1, EV_PERSIST, on_tick, cluster);
    bool is_ready = batch_sender_init(cluster, base) && cluster->tick &&
                    loop_set_timer(cluster->tick, TICK_MS) &&
                    random_fill(&cluster->node_id, sizeof cluster->node_id) &&
                    key_names_init(&cluster->keys, config->redis.stream, cluster->node_id);
    for (enum script_name name = 0; is_ready && name < SCRIPT_COUNT; name++)
        is_ready = cluster_script_init(name, &cluster->scripts[name]);
    return is_ready;
}

static struct stream_limits limits_of(const struct config *config)
{
    struct stream_limits limits = {.max_events = config->redis.max_events,
                                   .max_bytes = config->redis.max_bytes,
                                   .max_notes = max_u64(config->redis.max_events, LEAST_NOTES)};
    if (limits.max_bytes > 0)
        limits.max_notes = min_u64(limits.max_notes, limits.max_bytes / USUAL_NOTE_BYTES);
    return limits;
}

struct cluster *cluster_new(struct event_base *base, const struct config *config,
                            struct log_writer *writer, struct group_commit *group_commit,
                            struct pending_state *pending, struct close_handler close_streams,
                            struct event *batch_done, struct error *error)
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
        .limits = limits_of(config),
        .format = config->redis.format,
        .replicas = config->redis.replicas,
        .timeout_ms = config->redis.timeout_ms,
        .complete_ms = clock_monotonic_ms(),
        .sender.sequencer = {.state = pending,
                             .transaction.keys = &cluster->keys,
                             .facts.hash_key = pending->hash_key},
    };
    cluster_expect_connection(cluster);
    cluster_configure(cluster, config);
    if (set_up(cluster, base, config))
        cluster->redis = redis_client_new(
            base, config, &(struct redis_client_hooks){cluster, on_up, on_down, on_refreshed},
            error);
    if (cluster->redis)
        return cluster;
    cluster_free(cluster);
    return NULL;
}

void cluster_note_upgrade(struct cluster *cluster)
{
    cluster->has_older_streams = true;
}

void cluster_configure(struct cluster *cluster, const struct config *config)
{
    cluster->erase_within_ms = config->history.erase_within_ms;
    /* The eraser cannot find the key of an event that has been trimmed, so keys must expire in time
     * by themselves. */
    cluster->sender.sequencer.key_lifetime_ms =
        cluster->format > 1 ? max_u64(min_u64(IDEMPOTENCY_WINDOW_MS, cluster->erase_within_ms), 1)
                            : IDEMPOTENCY_WINDOW_MS;
    cluster->has_kept_classes = config->durable_streams.path != NULL;
    for (size_t i = 0; i < config->history.class_count; i++)
        if (config->history.classes[i].keep != KEEP_RECENT)
            cluster->has_kept_classes = true;
    log_copy_check_kept_events(cluster);
}

void cluster_free(struct cluster *cluster)
{
    if (!cluster)
        return;
    cluster->is_up = cluster->script_has_run = false;
    cluster->connect_deadline_ms = 0;
    struct redis_client *redis = cluster->redis;
    cluster->redis = NULL;
    redis_client_free(redis);
    group_commit_flush(cluster->group_commit);
    batch_sender_free(cluster);
    if (cluster->tick)
        event_free(cluster->tick);
    key_names_free(&cluster->keys);
    for (size_t i = 0; i < SCRIPT_COUNT; i++)
        buffer_free(&cluster->scripts[i].text);
    free(cluster);
}

/* The name of the feature for which the operation needs format 2, or NULL. */
static const char *format_2_feature(const struct operation *operation)
{
    if (update_is_set(&operation->update))
        return "a Mercure update";
    if (operation->kind == OPERATION_DELETE)
        return "delete";
    if (operation->kind == OPERATION_DURABLE)
        return "durable_streams";
    if (operation->kind == OPERATION_TOUCH && !operation->omits_touches)
        return "touch";
    if (operation->ttl_ms > 0 ||
        (operation->kind == OPERATION_EXPIRE && operation->timer == TOPIC_TIMER_TTL))
        return "ttl";
    return operation->first ? "first" : NULL;
}

/* Format 1 has no touch, so a relay's events set its timer instead. */
static struct operation relayed_in_format_1(const struct operation *operation)
{
    struct operation changed = *operation;
    changed.omits_touches = true;
    if (changed.kind == OPERATION_PUBLISH)
        changed.finish_after_ms = changed.relay.timer_ms;
    return changed;
}

void cluster_submit(struct cluster *cluster, const struct operation *operation,
                    struct completion completion)
{
    struct operation relayed;
    if (cluster->format < 2 && operation->relay.first_refused) {
        relayed = relayed_in_format_1(operation);
        operation = &relayed;
    }
    const char *feature = cluster->format < 2 ? format_2_feature(operation) : NULL;
    if (feature) {
        struct error error;
        error_set(&error, ERROR_BAD_REQUEST,
                  "%s: nodes of release 1 could not read it; once every node is upgraded, set "
                  "redis.format to 2",
                  feature);
        completion_fail(completion, &error);
    } else if (group_commit_error(cluster->group_commit)) {
        /* The log cannot be written to, so this node's own subscribers would not get the event. */
        completion_fail(completion, group_commit_error(cluster->group_commit));
    } else {
        batch_sender_add(cluster, REQUEST_OPERATION, operation, completion);
    }
}

/* Frees `body`. */
static void submit_entry(struct cluster *cluster, enum request_kind kind, struct buffer *body,
                         struct completion completion)
{
    if (body->failed)
        completion_fail(completion, &(struct error){ERROR_UNAVAILABLE, "out of memory"});
    else
        batch_sender_add(cluster, kind, &(struct operation){.data = buffer_text(body)}, completion);
    buffer_free(body);
}

void cluster_revoke(struct cluster *cluster, const struct revocation *revocation,
                    struct completion completion)
{
    struct buffer body = {0};
    cluster_encode_revocation(&body, cluster->node_id, revocation);
    submit_entry(cluster, REQUEST_REVOKE, &body, completion);
}

void cluster_close_streams(struct cluster *cluster, const struct stream_filter *filter,
                           struct completion completion)
{
    struct buffer body = {0};
    cluster_encode_close(&body, cluster->node_id, filter);
    submit_entry(cluster, REQUEST_CLOSE, &body, completion);
}

void cluster_expire(struct cluster *cluster, struct text topic, enum topic_timer timer)
{
    /* A node that lags behind Redis cannot tell whether the topic has really been silent. */
    struct operation expiry = operation_from_timer(topic, timer);
    if (cluster->script_has_run && cluster->reader.is_caught_up && !cluster_is_congested(cluster))
        cluster_submit(cluster, &expiry, NO_COMPLETION);
}

static bool has_backlog(const struct cluster *cluster)
{
    return cluster->first_seen_id.epoch == 0 ||
           !cluster_has_logged(cluster, cluster->first_seen_id) || !cluster->revocations.has_loaded;
}

static const char *current_error(const struct cluster *cluster)
{
    if (redis_client_error(cluster->redis))
        return redis_client_error(cluster->redis);
    if (cluster->sender.refusal.code != ERROR_NONE)
        return cluster->sender.refusal.message;
    if (cluster->reader.refusal.code != ERROR_NONE)
        return cluster->reader.refusal.message;
    if (has_backlog(cluster))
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
    out->redis.has_backlog = has_backlog(cluster);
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
