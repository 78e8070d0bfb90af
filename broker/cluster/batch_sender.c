/* Sends requests to Redis, as one transaction for all that gathered in a turn of the loop. Many
 * requests are split into several batches, which are in flight together.
 *
 * A batch is answered when Redis has replied, the replicas have it, and this node's log has caught
 * up with it, so that a publisher finds its own event here. The last wait is given up when it takes
 * long, or when the connection is lost.
 *
 * If a batch does not run, because a guard failed or Redis needs a moment, those behind it do not
 * run either. Their requests go back to the front of the queue, so the order never changes. */
#include "broker/cluster/batch.h"

#include "base/util/clock.h"

#include <event2/event.h>
#include <inttypes.h>
#include <stdlib.h>

#define MAX_IN_FLIGHT 4
#define BATCH_REQUESTS 1024
/* Each run of the script has a fixed cost, so requests are not split into smaller batches. */
#define LEAST_SPLIT_REQUESTS 64
#define BATCH_TOPICS 4096
#define BATCH_BYTES (1u << 20)
#define UNANSWERED_REQUESTS 8192
#define UNANSWERED_BYTES (16u << 20)
#define CATCH_UP_TIMEOUT_MS 1000
/* After this many conflicts in a row, each retry takes half as many requests. */
#define CONFLICTS_BEFORE_HALVING 3
/* A count of the replicas that is older than this is refreshed before a batch. */
#define REPLICA_COUNT_MS 5

static const struct error no_memory = {ERROR_UNAVAILABLE, "out of memory"};

static void add_to_totals(struct request_totals *totals, const struct cluster_request *request)
{
    totals->count++;
    totals->bytes += request->bytes;
}

static void subtract_from_totals(struct request_totals *totals,
                                 const struct cluster_request *request)
{
    totals->count--;
    totals->bytes -= request->bytes;
}

/* Answering */

/* Subtracts the request from `totals`, calls its completion, and frees it. It must be on no list.
 */
static void answer(struct cluster *cluster, struct cluster_request *request,
                   struct request_totals *totals, const struct error *failure)
{
    subtract_from_totals(totals, request);
    cluster->sender.expiries -= request->operation.kind == OPERATION_EXPIRE;
    /* Timers that cannot be ended now would only come straight back. */
    if (request->operation.kind == OPERATION_EXPIRE && (failure || request->refusal))
        cluster->sender.has_more_due = false;
    if (failure || request->refusal)
        completion_fail(request->completion, failure ? failure : request->refusal);
    else
        completion_succeed(request->completion, request->planned.id);
    free(request->refusal);
    free(request);
}

static void fail_waiting(struct cluster *cluster, size_t count, struct error error)
{
    struct batch_sender *sender = &cluster->sender;
    sender->retry_count = sender->conflicts = 0;
    for (; count > 0 && !list_is_empty(&sender->waiting); count--)
        answer(cluster, request_at(list_take(&sender->waiting)), &sender->waiting_totals, &error);
    event_active(cluster->batch_done, 0, 0);
}

void batch_sender_refuse(struct cluster *cluster, const struct error *error)
{
    cluster->sender.refusal = *error;
    cluster->sender.wants_poll = false;
    fail_waiting(cluster, cluster->sender.waiting_totals.count, *error);
}

static void submit_due_timers(struct cluster *cluster, const struct redis_batch *batch)
{
    /* Another batch may have asked for the same timers. */
    if (cluster->sender.expiries > 0 || batch->due.failed ||
        !cluster_has_logged(cluster, batch->through))
        return;
    for (struct text rest = buffer_text(&batch->due), line;
         text_split(&rest, '\n', &line) && line.length > 0;) {
        struct operation expiry = operation_from_timer(text_skip(line, 1), line.bytes[0]);
        cluster_submit(cluster, &expiry, NO_COMPLETION);
    }
    cluster->sender.has_more_due |= cluster->sender.expiries >= DUE_TIMERS_PER_POLL;
}

static bool is_settled(const struct cluster *cluster, const struct redis_batch *batch)
{
    if (batch->replies_due > 0)
        return false;
    bool needs_log =
        batch->state != BATCH_NOT_RUN && (batch->has_requests || batch->due.length > 0);
    return !needs_log || !cluster->is_up || group_commit_error(cluster->group_commit) ||
           cluster_has_logged(cluster, batch->through) ||
           clock_since(clock_monotonic_ms(), batch->replied_ms) >= CATCH_UP_TIMEOUT_MS;
}

static void free_batch(struct redis_batch *batch)
{
    buffer_free(&batch->entries);
    buffer_free(&batch->due);
    free(batch);
}

/* Puts the requests of every remaining batch back at the front of the queue. */
static void requeue_batches(struct cluster *cluster)
{
    struct batch_sender *sender = &cluster->sender;
    const struct redis_batch *first = batch_at(sender->batches.next);
    bool is_conflict = first->state == BATCH_CONFLICT;
    sender->retry_is_caught_up = cluster_has_logged(cluster, first->through);
    sender->is_retry_due = false;
    pending_state_settle(sender->sequencer.state, UINT64_MAX);

    struct list *front = sender->waiting.next;
    size_t first_count = 0; /* the requests that had the conflict */
    for (struct list *link; (link = list_take(&sender->batches));) {
        struct redis_batch *batch = batch_at(link);
        for (struct list *taken; (taken = list_take(&batch->requests));) {
            struct cluster_request *request = request_at(taken);
            free(request->refusal);
            request->refusal = NULL;
            subtract_from_totals(&sender->sent_totals, request);
            add_to_totals(&sender->waiting_totals, request);
            list_append(front, taken);
            first_count += is_conflict;
        }
        is_conflict = false;
        free_batch(batch);
    }
    sender->retry_count = first_count;
    if (first_count == 0 || ++sender->conflicts < CONFLICTS_BEFORE_HALVING)
        return;
    sender->retry_count = (first_count + 1) / 2;
    if (first_count == 1 &&
        clock_since(clock_monotonic_ms(), request_at(sender->waiting.next)->arrived_ms) >=
            cluster->timeout_ms)
        fail_waiting(
            cluster, 1,
            (struct error){ERROR_UNAVAILABLE,
                           "other nodes kept changing this topic until redis.timeout; try again"});
}

static void answer_settled_batches(struct cluster *cluster)
{
    struct batch_sender *sender = &cluster->sender;
    while (!list_is_empty(&sender->batches)) {
        struct redis_batch *batch = batch_at(sender->batches.next);
        if (!is_settled(cluster, batch))
            break;
        if (batch->state == BATCH_CONFLICT || batch->state == BATCH_NOT_RUN) {
            if (sender->in_flight == 0)
                requeue_batches(cluster);
            break;
        }
        pending_state_settle(sender->sequencer.state, batch->last_position);
        while (!list_is_empty(&batch->requests))
            answer(cluster, request_at(list_take(&batch->requests)), &sender->sent_totals,
                   failure_of(batch));
        submit_due_timers(cluster, batch);
        free_batch(batch_at(list_take(&sender->batches)));
    }
}

/* Sending */

/* The list of revocations is for nodes that join after the entry has been trimmed. */
static void add_revocation(struct cluster *cluster, struct text body)
{
    struct transaction *transaction = &cluster->sender.sequencer.transaction;
    struct revocation revocation;
    uint64_t node_id;
    if (!cluster_decode_revocation(body, &node_id, &revocation))
        return;
    char digits[2][DECIMAL_BYTES];
    struct text key = key_name(&cluster->keys, KEY_REVOCATIONS);
    const struct text prune[] = {TEXT("ZREMRANGEBYSCORE"), key, TEXT("-inf"),
                                 text_decimal(clock_wall_ms(), digits[0])};
    const struct text add[] = {TEXT("ZADD"), key, text_decimal(revocation.until_ms, digits[1]),
                               body};
    transaction_call(transaction, prune, COUNT_OF(prune));
    transaction_call(transaction, add, COUNT_OF(add));
}

/* Until a batch is answered, those of its records that have been read back count twice against a
 * budget. So while `is_usage_exact` is false, this does not refuse a request for lack of room, and
 * returns false instead. */
static bool decide(struct cluster *cluster, struct cluster_request *request, uint64_t now_us,
                   bool is_usage_exact)
{
    struct redis_sequencer *sequencer = &cluster->sender.sequencer;
    if (request->kind != REQUEST_OPERATION) {
        bool is_revoke = request->kind == REQUEST_REVOKE;
        request->planned = redis_sequencer_add_entry(
            sequencer, is_revoke ? TEXT("revoke") : TEXT("close"), request->operation.data);
        if (is_revoke)
            add_revocation(cluster, request->operation.data);
        return true;
    }
    struct decision decision;
    request->planned = redis_sequencer_add(sequencer, &request->operation, now_us, &decision);
    if (decision.refusal.code == ERROR_NONE)
        return true;
    if (decision.lacks_room && !is_usage_exact)
        return false;
    rules_report(&request->operation, &decision);
    request->refusal = malloc(sizeof *request->refusal);
    if (request->refusal)
        *request->refusal = decision.refusal;
    else
        sequencer->transaction.failed = true;
    return true;
}

/* With redis.max_bytes, less is sent at a time, so that trimming does not overtake the readers. */
static size_t limit_bytes(const struct cluster *cluster, size_t usual, unsigned share)
{
    return cluster->limits.max_bytes > 0 ? min_u64(usual, cluster->limits.max_bytes / share)
                                         : usual;
}

static size_t max_in_flight(const struct cluster *cluster)
{
    /* A batch that queued behind a WAIT would use up its own timeout there. */
    return cluster->replicas > 0 ? 1 : MAX_IN_FLIGHT;
}

/* Spreads the unanswered requests over the batches that may be in flight. If one batch took them
 * all, the node and Redis would each be idle while the other works on it. */
static size_t choose_batch_size(const struct cluster *cluster)
{
    const struct batch_sender *sender = &cluster->sender;
    size_t unanswered = sender->waiting_totals.count + sender->sent_totals.count;
    size_t share = (unanswered + max_in_flight(cluster) - 1) / max_in_flight(cluster);
    return min_u64(max_u64(share, LEAST_SPLIT_REQUESTS), BATCH_REQUESTS);
}

/* Moves requests from the queue into the batch, and builds its transaction. */
static void fill_batch(struct cluster *cluster, struct redis_batch *batch)
{
    struct batch_sender *sender = &cluster->sender;
    size_t room = sender->retry_count > 0 ? sender->retry_count : choose_batch_size(cluster);
    redis_sequencer_begin(&sender->sequencer,
                          (struct attempt){.is_retry = sender->retry_count > 0,
                                           .is_caught_up = sender->retry_is_caught_up,
                                           .epoch = cluster->redis_last_id.epoch});
    sender->retry_count = 0;
    sender->awaits_settling = false;
    uint64_t now_us = clock_wall_us();
    bool is_usage_exact = !pending_state_has_usage(sender->sequencer.state);
    size_t topics = 0,
           last_byte = sender->sent_totals.bytes + limit_bytes(cluster, BATCH_BYTES, 16);
    for (; room > 0 && topics < BATCH_TOPICS && sender->sent_totals.bytes < last_byte &&
           !list_is_empty(&sender->waiting);
         room--) {
        struct cluster_request *request = request_at(sender->waiting.next);
        sender->awaits_settling = !decide(cluster, request, now_us, is_usage_exact);
        if (sender->awaits_settling)
            break;
        list_take(&sender->waiting);
        subtract_from_totals(&sender->waiting_totals, request);
        add_to_totals(&sender->sent_totals, request);
        list_append(&batch->requests, &request->link);
        topics += request->operation.topic_count;
    }
    batch->has_requests = !list_is_empty(&batch->requests);
    batch->last_position = sender->sequencer.next_position - 1;
}

static bool awaits_batch_with_requests(const struct batch_sender *sender)
{
    const struct redis_batch *last = batch_at(sender->batches.previous);
    return sender->in_flight > 0 && last->has_requests;
}

static bool send_transaction(struct cluster *cluster, struct redis_batch *batch)
{
    struct batch_sender *sender = &cluster->sender;
    const struct redis_server_info *server = redis_client_server(cluster->redis);
    struct event_id logged = cluster_last_logged_id(cluster);
    struct transaction_header header = {
        .script = &cluster->scripts[SCRIPT_APPEND],
        .by_sha1 = sender->is_script_known,
        .limits = cluster->limits,
        .replication_id =
            text_from(server->replication_id[0] ? server->replication_id : server->run_id),
        .run_id = text_from(server->run_id),
        .was_promoted = server->was_promoted,
        .seen =
            event_id_is_before(logged, cluster->redis_last_id) ? cluster->redis_last_id : logged,
        .salt = cluster->node_id % 1000,
        .predecessor = awaits_batch_with_requests(sender) ? sender->serial : 0,
        .serial = batch->has_requests ? sender->serial + 1 : 0,
        .due_limit = sender->wants_poll && sender->expiries == 0 ? DUE_TIMERS_PER_POLL : 0,
        .logged = logged,
    };
    /* A server that does not identify itself may be another one after each reconnection. */
    char digits[DECIMAL_BYTES];
    if (header.replication_id.length == 0 && !sender->is_server_checked) {
        header.replication_id = text_decimal(cluster->node_id + cluster->connect_count, digits);
        header.was_promoted = true;
    }
    sender->serial += batch->has_requests;
    sender->wants_poll = false;
    sender->is_script_known = true;
    return transaction_send(
        &sender->sequencer.transaction, &header, cluster->redis,
        (struct redis_command){.replied = batch_on_script_reply, .context = cluster});
}

static void send_wait(struct cluster *cluster, struct redis_batch *batch)
{
    char digits[2][DECIMAL_BYTES];
    struct text wait[] = {TEXT("WAIT"), text_decimal(cluster->replicas, digits[0]),
                          text_decimal(cluster->timeout_ms, digits[1])};
    struct redis_command command = {ARGUMENTS(wait), .blocks_ms = cluster->timeout_ms,
                                    .replied = batch_on_wait_reply, .context = cluster};
    if (redis_client_send(cluster->redis, REDIS_FOR_COMMANDS, &command))
        batch->replies_due++;
    else
        error_set(&batch->failure, ERROR_OUTCOME_UNKNOWN, "cannot wait for Redis's replicas");
}

static void send_batch(struct cluster *cluster)
{
    struct batch_sender *sender = &cluster->sender;
    struct redis_batch *batch = malloc(sizeof *batch);
    if (!batch) {
        fail_waiting(cluster, BATCH_REQUESTS, no_memory);
        return;
    }
    *batch = (struct redis_batch){.replies_due = 1, .sent_ms = clock_monotonic_ms()};
    list_init(&batch->link);
    list_init(&batch->requests);
    fill_batch(cluster, batch);
    if (send_transaction(cluster, batch)) {
        own_entries_keep(batch, &sender->sequencer.transaction);
        list_append(&sender->batches, &batch->link);
        sender->in_flight++;
        if (cluster->replicas > 0 && batch->has_requests)
            send_wait(cluster, batch);
        return;
    }
    const char *cause = redis_client_error(cluster->redis);
    error_set(&batch->failure, ERROR_UNAVAILABLE, "%s", cause ? cause : no_memory.message);
    pending_state_settle(sender->sequencer.state, UINT64_MAX);
    sender->serial -= batch->has_requests;
    while (!list_is_empty(&batch->requests))
        answer(cluster, request_at(list_take(&batch->requests)), &sender->sent_totals,
               &batch->failure);
    free_batch(batch);
}

/* Requests are refused for lack of replicas only on a count that was asked for after they came. */
static bool must_count_replicas(const struct cluster *cluster)
{
    return cluster->replicas > 0 &&
           (redis_client_server(cluster->redis)->replicas_online < cluster->replicas ||
            clock_monotonic_ms() - cluster->sender.refreshed_ms > REPLICA_COUNT_MS);
}

/* Under load, a few requests wait until more have come or Redis has replied to every batch. Sent by
 * themselves, they would be answered by themselves, and their publishers' next requests would again
 * make a small batch. */
static bool should_gather(const struct cluster *cluster)
{
    const struct batch_sender *sender = &cluster->sender;
    return sender->in_flight > 0 && sender->sent_totals.count >= LEAST_SPLIT_REQUESTS &&
           sender->waiting_totals.count < LEAST_SPLIT_REQUESTS && !cluster_is_congested(cluster);
}

static bool can_send(const struct cluster *cluster)
{
    const struct batch_sender *sender = &cluster->sender;
    return cluster->full.state == ROOM_ENOUGH &&
           (!sender->awaits_settling || list_is_empty(&sender->batches)) && !sender->is_retry_due &&
           !sender->awaits_refresh && sender->in_flight < max_in_flight(cluster) &&
           sender->sent_totals.count < UNANSWERED_REQUESTS &&
           sender->sent_totals.bytes < limit_bytes(cluster, UNANSWERED_BYTES, 4);
}

static void flush(struct cluster *cluster)
{
    struct batch_sender *sender = &cluster->sender;
    if (!cluster->is_up || redis_client_error(cluster->redis)) {
        const char *cause = cluster->redis ? redis_client_error(cluster->redis) : "shutting down";
        struct error error;
        error_set(&error, ERROR_UNAVAILABLE, "%s", cause ? cause : "Redis is unavailable");
        if (clock_monotonic_ms() >= cluster->connect_deadline_ms)
            fail_waiting(cluster, sender->waiting_totals.count, error);
        return;
    }
    if (sender->has_more_due && sender->expiries == 0 && list_is_empty(&sender->batches)) {
        sender->has_more_due = false;
        sender->wants_poll = true;
    }
    for (int i = 0; i < MAX_IN_FLIGHT && can_send(cluster) && !should_gather(cluster); i++) {
        bool has_requests = !list_is_empty(&sender->waiting);
        if (!has_requests && !(sender->wants_poll && sender->in_flight == 0))
            break;
        if (has_requests && must_count_replicas(cluster)) {
            sender->awaits_refresh = true;
            redis_client_refresh(cluster->redis);
        } else {
            send_batch(cluster);
        }
    }
}

static void on_flush(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct cluster *cluster = context;
    flush(cluster);
    event_active(cluster->batch_done, 0, 0);
}

void batch_sender_advance(struct cluster *cluster)
{
    answer_settled_batches(cluster);
    event_active(cluster->sender.flush, EV_TIMEOUT, 0);
}

void batch_sender_on_refreshed(struct cluster *cluster)
{
    struct batch_sender *sender = &cluster->sender;
    uint64_t online = redis_client_server(cluster->redis)->replicas_online;
    bool was_awaited = sender->awaits_refresh;
    sender->refreshed_ms = clock_monotonic_ms();
    sender->awaits_refresh = false;
    if (online < cluster->replicas) {
        error_set(&sender->refusal, ERROR_UNAVAILABLE,
                  "Redis has %" PRIu64 " replicas online, and redis.replicas asks for %" PRIu64,
                  online, cluster->replicas);
        if (was_awaited)
            fail_waiting(cluster, sender->waiting_totals.count, sender->refusal);
    }
    if (was_awaited)
        flush(cluster);
}

void batch_sender_add(struct cluster *cluster, enum request_kind kind,
                      const struct operation *operation, struct completion completion)
{
    struct batch_sender *sender = &cluster->sender;
    size_t bytes = operation_bytes(operation);
    struct cluster_request *request = malloc(sizeof *request + bytes);
    if (!request) {
        completion_fail(completion, &no_memory);
        return;
    }
    /* Field by field, so that the large operation is written only once. */
    request->completion = completion;
    request->kind = kind;
    request->bytes = bytes;
    request->arrived_ms = clock_monotonic_ms();
    request->planned = (struct planned_id){0};
    request->refusal = NULL;
    operation_copy(operation, request->storage, &request->operation);
    list_append(&sender->waiting, &request->link);
    add_to_totals(&sender->waiting_totals, request);
    if (sender->waiting_totals.count == 1 || sender->waiting_totals.count == LEAST_SPLIT_REQUESTS)
        event_active(sender->flush, EV_TIMEOUT, 0);
    sender->expiries += operation->kind == OPERATION_EXPIRE;
}

bool batch_sender_init(struct cluster *cluster, struct event_base *base)
{
    list_init(&cluster->sender.waiting);
    list_init(&cluster->sender.batches);
    cluster->sender.flush = evtimer_new(base, on_flush, cluster);
    return cluster->sender.flush != NULL;
}

void batch_sender_free(struct cluster *cluster)
{
    while (!cluster_is_idle(cluster) || !list_is_empty(&cluster->sender.batches)) {
        answer_settled_batches(cluster);
        flush(cluster);
    }
    if (cluster->sender.flush)
        event_free(cluster->sender.flush);
    redis_sequencer_free(&cluster->sender.sequencer);
}

bool cluster_is_congested(const struct cluster *cluster)
{
    const struct request_totals *waiting = &cluster->sender.waiting_totals;
    return waiting->count >= BATCH_REQUESTS || waiting->bytes >= BATCH_BYTES;
}

bool cluster_is_idle(const struct cluster *cluster)
{
    return cluster->sender.waiting_totals.count == 0 && cluster->sender.sent_totals.count == 0;
}
