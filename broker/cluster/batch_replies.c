/* Takes Redis's replies to a batch, and decides whether it is done, has failed, or must be sent
 * again. */
#include "broker/cluster/batch.h"

#include "base/util/clock.h"

#include <inttypes.h>

/* Replies keep their order, so each is for the oldest batch that lacks one. */
static struct redis_batch *awaited_batch(const struct cluster *cluster)
{
    struct list *link = cluster->sender.batches.next;
    while (batch_at(link)->replies_due == 0)
        link = link->next;
    return batch_at(link);
}

/* The script skips the batches that were sent behind one with requests that did not run. */
static void retry_later(struct cluster *cluster, struct redis_batch *batch)
{
    if (!batch->has_requests) {
        batch->state = BATCH_DONE;
        cluster->sender.wants_poll = true;
        return;
    }
    cluster->sender.is_retry_due = true;
    for (struct list *link = &batch->link; link != &cluster->sender.batches; link = link->next)
        batch_at(link)->state = BATCH_NOT_RUN;
}

/* Redis makes these checks before it runs any of the script. */
static bool means_not_run(struct text redis_error)
{
    static const char *const codes[] = {"MISCONF",
                                        "NOREPLICAS",
                                        "READONLY",
                                        "LOADING",
                                        "BUSY",
                                        "NOPERM",
                                        "ASK",
                                        "TRYAGAIN",
                                        "CLUSTERDOWN",
                                        "CROSSSLOT",
                                        "ERR Error compiling"};
    for (size_t i = 0; i < COUNT_OF(codes); i++)
        if (text_starts_with(redis_error, text_from(codes[i])))
            return true;
    return false;
}

static const char *advice_for(struct text redis_error)
{
    if (text_starts_with(redis_error, TEXT("CROSSSLOT")))
        return "; on a cluster-mode server, redis.stream needs a hash tag, as in \"{sse-broker}\"";
    if (text_starts_with(redis_error, TEXT("ERR Error compiling")))
        return "; the broker needs Redis 7 or later, or Valkey";
    return "";
}

static void take_error(struct cluster *cluster, struct redis_batch *batch, const char *message)
{
    struct text redis_error = text_from(message);
    struct error error;
    error_set(&error, ERROR_UNAVAILABLE, "Redis refuses to publish: %s%s", message,
              advice_for(redis_error));
    if (text_starts_with(redis_error, TEXT("NOSCRIPT"))) {
        cluster->sender.is_script_known = false;
    } else if (text_starts_with(redis_error, TEXT("MOVED"))) {
        cluster_expect_connection(cluster);
    } else if (text_starts_with(redis_error, TEXT("OOM"))) {
        full_redis_make_room(cluster, &error);
    } else {
        cluster->sender.refusal = batch->failure = error;
        if (!means_not_run(redis_error))
            batch->failure.code = ERROR_OUTCOME_UNKNOWN;
        return;
    }
    retry_later(cluster, batch);
}

static void take_due_timers(struct redis_batch *batch, const struct transaction_result *result)
{
    for (enum topic_timer timer = 0; timer < TOPIC_TIMER_COUNT; timer++) {
        const redisReply *topics = result->due[timer];
        for (size_t i = 0; i < topics->elements; i++) {
            struct text topic = redis_reply_text(topics->element[i]);
            if (stored_topic_error(topic))
                continue;
            buffer_append(&batch->due, &(char){(char)timer}, 1);
            buffer_append_text(&batch->due, topic);
            buffer_append_text(&batch->due, TEXT("\n"));
        }
    }
}

static void take_result(struct cluster *cluster, struct redis_batch *batch,
                        const struct transaction_result *result)
{
    struct batch_sender *sender = &cluster->sender;
    batch->through = result->last;
    sender->is_server_checked = true;
    if (result->status != TRANSACTION_DONE) {
        retry_later(cluster, batch);
        if (result->status == TRANSACTION_CONFLICT && batch->has_requests) {
            batch->state = BATCH_CONFLICT;
            facts_clear(&sender->sequencer.facts);
            facts_learn(&sender->sequencer.facts, result->values);
        }
        return;
    }
    batch->state = BATCH_DONE;
    batch->first_entry = result->first_entry;
    batch->time_us = result->time_us;
    if (batch->has_requests)
        sender->conflicts = 0;
    if (redis_client_server(cluster->redis)->replicas_online >= cluster->replicas)
        sender->refusal.code = ERROR_NONE;
    list_for_each (link, &batch->requests)
        request_at(link)->planned.id = planned_id_resolve(request_at(link)->planned, result);
    take_due_timers(batch, result);
    if (result->unerased.epoch != 0)
        eraser_start(cluster, result->unerased);
}

/* A revocation takes effect as soon as Redis has it, without waiting for this node's disk. */
static void apply_revocations(struct cluster *cluster, struct redis_batch *batch)
{
    list_for_each (link, &batch->requests) {
        struct cluster_request *request = request_at(link);
        struct revocation revocation;
        uint64_t node_id;
        if (request->kind != REQUEST_REVOKE ||
            !cluster_decode_revocation(request->operation.data, &node_id, &revocation))
            continue;
        struct completion completion = failure_of(batch) ? NO_COMPLETION : request->completion;
        if (!failure_of(batch))
            request->completion = NO_COMPLETION;
        close_handler_call(cluster->close_streams,
                           (struct close_request){.revocation = &revocation}, completion);
    }
}

static void count_reply(struct cluster *cluster, struct redis_batch *batch, const redisReply *reply)
{
    if (!reply && !failure_of(batch))
        error_set(&batch->failure, ERROR_OUTCOME_UNKNOWN,
                  "the link to Redis broke before it answered; try again with the same key");
    if (--batch->replies_due > 0)
        return;
    batch->replied_ms = clock_monotonic_ms();
    cluster->sender.in_flight--;
    if (batch->state == BATCH_DONE)
        apply_revocations(cluster, batch);
    else if (batch->state == BATCH_SENT) /* it failed, so later decisions must not build on it */
        pending_state_settle(cluster->sender.sequencer.state, UINT64_MAX);
    if (reply)
        batch_sender_advance(cluster);
}

void batch_on_script_reply(void *context, uint64_t tag, const redisReply *reply)
{
    (void)tag;
    struct cluster *cluster = context;
    struct redis_batch *batch = awaited_batch(cluster);
    struct transaction_result result;
    if (reply && transaction_parse_result(reply, &result)) {
        take_result(cluster, batch, &result);
        cluster_on_script_reply(cluster, &result.last, batch->sent_ms);
    } else if (reply) {
        take_error(cluster, batch, redis_reply_error(reply));
        cluster_on_script_reply(cluster, NULL, batch->sent_ms);
    }
    count_reply(cluster, batch, reply);
}

void batch_on_wait_reply(void *context, uint64_t tag, const redisReply *reply)
{
    (void)tag;
    struct cluster *cluster = context;
    struct redis_batch *batch = awaited_batch(cluster);
    if (reply && !failure_of(batch)) {
        if (reply->type == REDIS_REPLY_ERROR)
            error_set(&batch->failure, ERROR_OUTCOME_UNKNOWN,
                      "Redis has it, but refuses to wait for its replicas: %s", reply->str);
        else if (reply->integer < (long long)cluster->replicas)
            error_set(&batch->failure, ERROR_OUTCOME_UNKNOWN,
                      "Redis has it, but only %lld of the %" PRIu64
                      " replicas of redis.replicas confirmed it within redis.timeout",
                      reply->integer, cluster->replicas);
    }
    count_reply(cluster, batch, reply);
}
