#include "worker/api/publish_to_master.h"

#include "base/util/clock.h"
#include "base/util/hash_table.h"
#include "base/util/list.h"

#include <inttypes.h>
#include <stdlib.h>

/* For the worker, however many connections publish. */
#define MAX_BODY_BYTES ((size_t)128 << 20)
/* Always taken, so that slow large uploads cannot shut out ordinary events. */
#define SMALL_BODY_BYTES 4096
#define MAX_WAITING 65536
#define CONGESTED_BYTES ((size_t)2 << 20)
#define MAX_QUEUED_BYTES (CHANNEL_MAX_QUEUE_BYTES - CHANNEL_MAX_MESSAGE_BYTES)
/* However short the configured limits are, a master that is merely busy gets this long. */
#define LEAST_PATIENCE_MS 1000

struct forward {
    struct hash_node node; /* once submitted; the hash is the request's number */
    struct list waiting;
    struct worker *worker;
    forward_answered *answered;
    void *owner;
    struct buffer encoded;
    size_t body_bytes;
    uint64_t submitted_ms;
    struct cors_grant cors;
    char origin[];
};

struct forwards {
    struct hash_table by_number;
    struct list waiting; /* oldest first */
    uint64_t last_number;
    size_t body_bytes;
};

bool forwards_start(struct worker *worker)
{
    worker->forwards = calloc(1, sizeof *worker->forwards);
    if (worker->forwards)
        list_init(&worker->forwards->waiting);
    return worker->forwards != NULL;
}

void forwards_stop(struct worker *worker)
{
    if (worker->forwards)
        hash_table_free(&worker->forwards->by_number, NULL);
    free(worker->forwards);
}

struct forward *forward_begin(struct worker *worker, const struct route *route,
                              forward_answered *answered, void *owner)
{
    struct text origin = route->cors.origin;
    struct forward *forward = malloc(sizeof *forward + origin.length);
    if (!forward)
        return NULL;
    *forward = (struct forward){
        .worker = worker, .answered = answered, .owner = owner, .cors = route->cors};
    list_init(&forward->waiting);
    if (origin.bytes)
        forward->cors.origin.bytes = memcpy(forward->origin, origin.bytes, origin.length);
    /* Most events are small: spare them a second allocation. */
    buffer_reserve(&forward->encoded, 512);
    publication_encode(&route->publication, &forward->encoded);
    return forward;
}

static void drop_body(struct forward *forward)
{
    forward->worker->forwards->body_bytes -= forward->body_bytes;
    forward->body_bytes = 0;
    buffer_free(&forward->encoded);
}

void forward_cancel(struct forward *forward)
{
    if (!forward)
        return;
    if (!list_is_empty(&forward->waiting))
        hash_table_remove(&forward->worker->forwards->by_number, &forward->node);
    list_remove(&forward->waiting);
    drop_body(forward);
    free(forward);
}

static void answer(struct forward *forward, const struct response *response)
{
    forward->answered(forward->owner, response);
    forward_cancel(forward);
}

void forward_refuse(struct forward *forward, const struct error *error)
{
    struct response response;
    response_error(&response, error, &forward->cors);
    answer(forward, &response);
}

static void refuse(struct forward *forward, enum error_code code, struct text message)
{
    struct error error;
    error_set(&error, code, "%.*s", TEXT_FORMAT(message));
    forward_refuse(forward, &error);
}

bool forward_append(struct forward *forward, struct text piece, struct error *error)
{
    struct forwards *forwards = forward->worker->forwards;
    uint64_t limit = forward->worker->config->limits.event_bytes;
    if (forward->body_bytes + piece.length > limit)
        return error_set(error, ERROR_TOO_LARGE,
                         "the body is larger than the %" PRIu64 " bytes of limits.event_bytes",
                         limit);
    if (forward->body_bytes + piece.length > SMALL_BODY_BYTES &&
        forwards->body_bytes + piece.length > MAX_BODY_BYTES)
        return error_set(error, ERROR_UNAVAILABLE,
                         "too many large bodies are arriving at once; try again");
    buffer_append_text(&forward->encoded, piece);
    forward->body_bytes += piece.length;
    forwards->body_bytes += piece.length;
    return true;
}

uint64_t forwards_master_silence_ms(const struct worker *worker)
{
    if (!worker->channel)
        return UINT64_MAX;
    return clock_since(clock_monotonic_ms(), master_heartbeat_read(worker->worker_load));
}

static uint64_t patience_with_silence_ms(const struct worker *worker)
{
    return max_u64(worker->config->liveness.stuck_after_ms, LEAST_PATIENCE_MS);
}

/* A master that waits for the disk or for Redis is not silent, and gets longer. */
static uint64_t patience_ms(const struct worker *worker)
{
    return max_u64(worker->config->limits.request_timeout_ms, patience_with_silence_ms(worker));
}

static bool master_is_silent(const struct worker *worker)
{
    return forwards_master_silence_ms(worker) >= patience_with_silence_ms(worker);
}

void forward_submit(struct forward *forward)
{
    struct worker *worker = forward->worker;
    struct forwards *forwards = worker->forwards;
    if (master_is_silent(worker)) {
        refuse(forward, ERROR_UNAVAILABLE,
               TEXT("the master process does not answer; nothing was published"));
        return;
    }
    if (forward->encoded.failed || forwards->by_number.count >= MAX_WAITING ||
        channel_queued_bytes(worker->channel) > MAX_QUEUED_BYTES ||
        !hash_table_insert(&forwards->by_number, &forward->node, ++forwards->last_number)) {
        refuse(forward, ERROR_UNAVAILABLE,
               TEXT("too many publishes are waiting; nothing was published, try again"));
        return;
    }
    list_append(&forwards->waiting, &forward->waiting);
    forward->submitted_ms = clock_monotonic_ms();
    message_send_publish(worker->channel,
                         &(struct message_publish){
                             .request = forwards->last_number,
                             .deadline_ms = forward->submitted_ms + patience_ms(worker),
                             .publication = buffer_text(&forward->encoded),
                         });
    drop_body(forward);
}

void forwards_handle_reply(struct worker *worker, const struct message_published *reply)
{
    struct hash_node *node = hash_table_first(&worker->forwards->by_number, reply->request);
    if (!node)
        return;
    struct forward *forward = container_of(node, struct forward, node);
    if (reply->code != ERROR_NONE) {
        refuse(forward, reply->code, reply->text);
        return;
    }
    struct response response;
    response_published(&response, reply->text, &forward->cors);
    answer(forward, &response);
}

void forwards_expire(struct worker *worker)
{
    struct list *waiting = &worker->forwards->waiting;
    uint64_t now_ms = clock_monotonic_ms();
    while (!list_is_empty(waiting)) {
        struct forward *oldest = container_of(waiting->next, struct forward, waiting);
        if (!master_is_silent(worker) && now_ms < oldest->submitted_ms + patience_ms(worker))
            return;
        list_take(waiting);
        hash_table_remove(&worker->forwards->by_number, &oldest->node);
        refuse(oldest, ERROR_OUTCOME_UNKNOWN,
               TEXT("the master process did not answer in time, so the event may or may not be "
                    "published; an Idempotency-Key makes it safe to send again"));
    }
}

bool forwards_are_congested(const struct worker *worker)
{
    return worker->channel && (channel_queued_bytes(worker->channel) > CONGESTED_BYTES ||
                               worker->forwards->by_number.count > MAX_WAITING / 2);
}
