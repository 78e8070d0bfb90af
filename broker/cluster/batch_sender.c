/* Sends operations to Redis. All operations queued during one turn of the loop form a batch, which
 * is one run of sequencer.lua.
 *
 * A batch's callers are answered when Redis has replied, the required replicas have confirmed it,
 * and this node's log has caught up with it. The last condition lets a publisher read its own event
 * from this node straight away. It is skipped if it takes longer than READ_YOUR_WRITE_TIMEOUT_MS,
 * if Redis disconnects, or if the log cannot be written to. */
#include "broker/cluster/node_internal.h"

#include "base/util/binary_codec.h"
#include "base/util/clock.h"
#include "broker/log/refusals.h"

#include <event2/event.h>
#include <inttypes.h>
#include <stdlib.h>

#define MAX_IN_FLIGHT 2
#define CONGESTED_BYTES (1u << 20)
#define CONGESTED_OPERATIONS 1024
#define CONGESTED_UNANSWERED 8192
#define READ_YOUR_WRITE_TIMEOUT_MS 1000
#define LEADING_ARGUMENTS 9
#define LEADING_RESULTS 2

struct operation {
    struct completion completion;
    struct buffer revocation;
    struct event_id id;    /* its epoch is 0 if the operation has no id */
    struct error *refusal; /* owned; or NULL */
};

struct batch {
    struct list link;
    struct buffer operations;
    int replies_due;
    struct event_id through; /* the last id in Redis after this batch; epoch 0 if it did not run */
    uint64_t sent_ms, replied_ms;
    struct error failure; /* applies to all its operations; or ERROR_NONE */
};

static size_t count_of(const struct buffer *operations)
{
    return operations->length / sizeof(struct operation);
}

static struct operation *operation_at(const struct buffer *operations, size_t index)
{
    return (struct operation *)(void *)operations->bytes + index;
}

static void answer(struct cluster *cluster, const struct operation *operation,
                   const struct error *failure)
{
    struct completion completion = operation->completion;
    struct revocation revocation;
    uint64_t node_id;
    if (operation->id.epoch != 0 && operation->revocation.length > 0 &&
        cluster_decode_revocation(buffer_text(&operation->revocation), &node_id, &revocation)) {
        close_handler_call(cluster->close_streams,
                           (struct close_request){.revocation = &revocation},
                           failure ? NO_COMPLETION : completion);
        if (!failure)
            return;
    }
    if (failure || operation->refusal)
        completion_fail(completion, failure ? failure : operation->refusal);
    else
        completion_succeed(completion, operation->id);
}

/* Answers the operations and frees them. */
static void answer_all(struct cluster *cluster, struct buffer operations,
                       const struct error *failure)
{
    for (size_t i = 0; i < count_of(&operations); i++) {
        struct operation *operation = operation_at(&operations, i);
        answer(cluster, operation, failure);
        buffer_free(&operation->revocation);
        free(operation->refusal);
    }
    buffer_free(&operations);
}

static bool can_answer(const struct cluster *cluster, const struct batch *batch)
{
    if (batch->replies_due > 0)
        return false;
    return count_of(&batch->operations) == 0 || !cluster->is_up ||
           group_commit_error(cluster->group_commit) ||
           !event_id_is_before(cluster_last_logged_id(cluster), batch->through) ||
           clock_since(clock_monotonic_ms(), batch->replied_ms) >= READ_YOUR_WRITE_TIMEOUT_MS;
}

void batch_sender_answer_ready(struct cluster *cluster)
{
    struct batch_sender *sender = &cluster->sender;
    while (!list_is_empty(&sender->batches) &&
           can_answer(cluster, container_of(sender->batches.next, struct batch, link))) {
        struct batch *batch = container_of(list_take(&sender->batches), struct batch, link);
        sender->unanswered -= count_of(&batch->operations);
        answer_all(cluster, batch->operations,
                   batch->failure.code == ERROR_NONE ? NULL : &batch->failure);
        free(batch);
    }
    event_active(cluster->batch_done, 0, 0);
}

static void take_result(struct batch *batch, struct operation *operation, struct text result)
{
    struct text finished = TEXT("finished ");
    if (result.length == 0 || cluster_id_parse(result, &operation->id))
        return;
    operation->id.epoch = 0;
    operation->refusal = malloc(sizeof *operation->refusal);
    if (!operation->refusal)
        error_set(&batch->failure, ERROR_OUTCOME_UNKNOWN, "out of memory");
    else if (text_starts_with(result, finished))
        refusal_topic_finished(text_skip(result, finished.length), operation->refusal);
    else
        refusal_key_conflict(operation->refusal);
}

/* True for the errors that Redis returns before it runs any of the script. After any other error,
 * part of the batch may have been applied. */
static bool means_not_run(const char *redis_error)
{
    static const char *const codes[] = {"OOM",     "MISCONF", "NOREPLICAS", "READONLY",
                                        "LOADING", "BUSY",    "NOPERM",     "ERR Error compiling"};
    for (size_t i = 0; i < COUNT_OF(codes); i++)
        if (text_starts_with(text_from(redis_error), text_from(codes[i])))
            return true;
    return false;
}

static void take_error(struct cluster *cluster, struct batch *batch, const char *redis_error)
{
    struct batch_sender *sender = &cluster->sender;
    /* Only empty batches use EVALSHA. */
    if (text_starts_with(text_from(redis_error), TEXT("NOSCRIPT"))) {
        batch_sender_load_script(cluster);
        return;
    }
    error_set(&sender->refusal, ERROR_UNAVAILABLE, "Redis refuses to publish: %s", redis_error);
    batch->failure = sender->refusal;
    if (!means_not_run(redis_error))
        batch->failure.code = ERROR_OUTCOME_UNKNOWN;
}

static void take_results(struct cluster *cluster, struct batch *batch, const redisReply *reply)
{
    size_t count = count_of(&batch->operations);
    uint64_t online = (uint64_t)reply->element[1]->integer;
    cluster->sender.refusal.code = ERROR_NONE;
    if (online < cluster->replicas) {
        error_set(&cluster->sender.refusal, ERROR_UNAVAILABLE,
                  "Redis has %" PRIu64 " replicas online, and redis.replicas asks for %" PRIu64,
                  online, cluster->replicas);
        batch->failure = cluster->sender.refusal;
    } else if (reply->elements != LEADING_RESULTS + count) {
        take_error(cluster, batch, "its answer has the wrong length");
    } else {
        for (size_t i = 0; i < count; i++)
            take_result(batch, operation_at(&batch->operations, i),
                        reply_text(reply->element[LEADING_RESULTS + i]));
    }
}

/* Redis replies in order, so a reply belongs to the oldest batch that is still waiting for one. */
static struct batch *awaited_batch(const struct cluster *cluster)
{
    struct list *link = cluster->sender.batches.next;
    while (container_of(link, struct batch, link)->replies_due == 0)
        link = link->next;
    return container_of(link, struct batch, link);
}

static void count_reply(struct cluster *cluster, struct batch *batch, const redisReply *reply)
{
    if (!reply && batch->failure.code == ERROR_NONE)
        error_set(&batch->failure, ERROR_OUTCOME_UNKNOWN,
                  "the link to Redis broke before it answered; try again with the same key");
    if (--batch->replies_due > 0)
        return;
    batch->replied_ms = clock_monotonic_ms();
    cluster->sender.in_flight--;
    if (cluster->sender.operations.length > 0)
        event_active(cluster->sender.flush, EV_TIMEOUT, 0);
    batch_sender_answer_ready(cluster);
}

static void on_script_replied(void *context, uint64_t tag, const redisReply *reply)
{
    (void)tag;
    struct cluster *cluster = context;
    struct batch *batch = awaited_batch(cluster);
    if (reply && reply_is_array(reply, LEADING_RESULTS) &&
        cluster_id_parse(reply_text(reply->element[0]), &batch->through)) {
        take_results(cluster, batch, reply);
        cluster_on_script_reply(cluster, &batch->through, batch->sent_ms);
    } else if (reply) {
        take_error(cluster, batch,
                   reply->type == REDIS_REPLY_ERROR ? reply->str : "its answer makes no sense");
        cluster_on_script_reply(cluster, NULL, batch->sent_ms);
    }
    count_reply(cluster, batch, reply);
}

static void on_wait_replied(void *context, uint64_t tag, const redisReply *reply)
{
    (void)tag;
    struct cluster *cluster = context;
    struct batch *batch = awaited_batch(cluster);
    if (reply && batch->failure.code == ERROR_NONE) {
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

static void on_script_loaded(void *context, uint64_t tag, const redisReply *reply)
{
    (void)tag;
    struct cluster *cluster = context;
    if (reply && reply->type == REDIS_REPLY_ERROR)
        error_set(&cluster->sender.refusal, ERROR_UNAVAILABLE,
                  "Redis refuses the script, which needs Redis 7 or Valkey: %s", reply->str);
}

void batch_sender_load_script(struct cluster *cluster)
{
    struct text arguments[] = {TEXT("SCRIPT"), TEXT("LOAD"), buffer_text(&cluster->script.text)};
    /* If this cannot be sent, the next EVALSHA fails with NOSCRIPT and loads the script again. */
    (void)redis_client_send(cluster->redis, REDIS_FOR_COMMANDS,
                            &(struct redis_command){.arguments = arguments,
                                                    .argument_count = COUNT_OF(arguments),
                                                    .replied = on_script_loaded,
                                                    .context = cluster});
}

static bool send_script(struct cluster *cluster)
{
    struct event_id seen = cluster_last_logged_id(cluster);
    if (event_id_is_before(seen, cluster->redis_last_id))
        seen = cluster->redis_last_id;
    /* A batch with operations is sent with EVAL and the script's full text. EVALSHA fails if Redis
     * has dropped the script, and a retry could then run after the next batch, if another node
     * loads the script in between. That would reorder events. */
    bool by_sha1 = cluster->sender.operations.length == 0;
    struct text sha1 = {cluster->script.sha1, sizeof cluster->script.sha1};
    char digits[5][DECIMAL_BYTES];
    const struct text leading[LEADING_ARGUMENTS] = {
        by_sha1 ? TEXT("EVALSHA") : TEXT("EVAL"),
        by_sha1 ? sha1 : buffer_text(&cluster->script.text),
        TEXT("1"),
        text_from(cluster->stream_key),
        text_decimal(cluster->max_events, digits[0]),
        text_decimal(cluster->replicas, digits[1]),
        text_decimal(seen.epoch, digits[2]),
        text_decimal(seen.number, digits[3]),
        text_decimal(cluster->node_id % 1000, digits[4]),
    };
    struct buffer arguments = {0};
    buffer_append(&arguments, leading, sizeof leading);
    struct binary_reader reader = {.rest = buffer_text(&cluster->sender.arguments)};
    while (!cluster->sender.arguments.failed && reader.rest.length > 0) {
        struct text text = binary_get_text(&reader);
        buffer_append(&arguments, &text, sizeof text);
    }
    struct redis_command command = {
        .arguments = (void *)arguments.bytes,
        .argument_count = arguments.length / sizeof(struct text),
        .replied = on_script_replied,
        .context = cluster,
    };
    bool sent = !arguments.failed && !cluster->sender.arguments.failed &&
                redis_client_send(cluster->redis, REDIS_FOR_COMMANDS, &command);
    buffer_free(&arguments);
    return sent;
}

static void send_wait(struct cluster *cluster, struct batch *batch)
{
    char digits[2][DECIMAL_BYTES];
    struct text arguments[] = {TEXT("WAIT"), text_decimal(cluster->replicas, digits[0]),
                               text_decimal(cluster->timeout_ms, digits[1])};
    struct redis_command command = {
        .arguments = arguments,
        .argument_count = COUNT_OF(arguments),
        .blocks_ms = cluster->timeout_ms,
        .replied = on_wait_replied,
        .context = cluster,
    };
    if (redis_client_send(cluster->redis, REDIS_FOR_COMMANDS, &command))
        batch->replies_due++;
    else
        error_set(&batch->failure, ERROR_OUTCOME_UNKNOWN, "cannot wait for Redis's replicas");
}

static bool must_delay(const struct cluster *cluster)
{
    if (!cluster->is_up)
        return clock_monotonic_ms() < cluster->first_connect_deadline_ms;
    /* With replicas, send one batch at a time: a batch that queued behind a WAIT would use up its
     * own timeout there. */
    return cluster->sender.in_flight >= (cluster->replicas > 0 ? 1 : MAX_IN_FLIGHT);
}

void batch_sender_flush(struct cluster *cluster, bool even_if_empty)
{
    struct batch_sender *sender = &cluster->sender;
    if ((sender->operations.length == 0 && !even_if_empty) || must_delay(cluster))
        return;
    struct batch *batch = cluster->is_up ? malloc(sizeof *batch) : NULL;
    bool sent = batch && send_script(cluster);
    struct buffer operations = sender->operations;
    sender->operations = (struct buffer){0};
    buffer_free(&sender->arguments);
    if (sent) {
        *batch = (struct batch){
            .operations = operations, .replies_due = 1, .sent_ms = clock_monotonic_ms()};
        list_append(&sender->batches, &batch->link);
        sender->in_flight++;
        sender->unanswered += count_of(&operations);
        if (cluster->replicas > 0 && operations.length > 0)
            send_wait(cluster, batch);
    } else {
        const char *cause = cluster->redis ? redis_client_error(cluster->redis) : "shutting down";
        struct error error;
        error_set(&error, ERROR_UNAVAILABLE, "%s", cause ? cause : "out of memory");
        free(batch);
        answer_all(cluster, operations, &error);
    }
    event_active(cluster->batch_done, 0, 0);
}

static void on_flush(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    batch_sender_flush(context, false);
}

bool batch_sender_init(struct cluster *cluster, struct event_base *base)
{
    list_init(&cluster->sender.batches);
    cluster->sender.flush = evtimer_new(base, on_flush, cluster);
    return cluster->sender.flush != NULL;
}

void batch_sender_free(struct cluster *cluster)
{
    while (!cluster_is_idle(cluster) || !list_is_empty(&cluster->sender.batches)) {
        batch_sender_answer_ready(cluster);
        batch_sender_flush(cluster, false);
    }
    if (cluster->sender.flush)
        event_free(cluster->sender.flush);
    buffer_free(&cluster->sender.arguments);
}

void batch_sender_add_text(struct cluster *cluster, struct text text)
{
    binary_put_text(&cluster->sender.arguments, text);
}

void batch_sender_add_number(struct cluster *cluster, uint64_t number)
{
    char digits[DECIMAL_BYTES];
    batch_sender_add_text(cluster, text_decimal(number, digits));
}

void batch_sender_end_operation(struct cluster *cluster, struct text revocation,
                                struct completion completion)
{
    struct batch_sender *sender = &cluster->sender;
    if (sender->operations.length == 0)
        event_active(sender->flush, EV_TIMEOUT, 0);
    struct operation operation = {.completion = completion};
    buffer_append_text(&operation.revocation, revocation);
    if (!operation.revocation.failed)
        buffer_append(&sender->operations, &operation, sizeof operation);
    if (operation.revocation.failed || sender->operations.failed) {
        static const struct error no_memory = {ERROR_UNAVAILABLE, "out of memory"};
        sender->arguments.failed = true; /* the arguments no longer match the operations */
        buffer_free(&operation.revocation);
        completion_fail(completion, &no_memory);
    }
}

bool cluster_is_congested(const struct cluster *cluster)
{
    const struct batch_sender *sender = &cluster->sender;
    return sender->arguments.length >= CONGESTED_BYTES ||
           count_of(&sender->operations) >= CONGESTED_OPERATIONS ||
           sender->unanswered >= CONGESTED_UNANSWERED;
}

bool cluster_is_idle(const struct cluster *cluster)
{
    return cluster->sender.operations.length == 0 && cluster->sender.unanswered == 0;
}
