/* A publish is encoded as it arrives, and sent to the master as one message with a request number.
 * It then waits in a table, by that number, for the master's reply. */
#include "worker/api/publish_to_master.h"

#include "base/util/clock.h"
#include "base/util/hash_table.h"
#include "base/util/list.h"

#include <stdlib.h>

/* The most body data that a worker holds, however many connections are publishing. */
#define MAX_BODY_BYTES ((size_t)128 << 20)
/* A body this small is always accepted, so that slow large uploads cannot block ordinary events. */
#define SMALL_BODY_BYTES 4096
#define MAX_WAITING 65536
#define CONGESTED_BYTES ((size_t)2 << 20)
#define MAX_QUEUED_BYTES (CHANNEL_MAX_QUEUE_BYTES - CHANNEL_MAX_MESSAGE_BYTES)
/* However short the configured limits are, a master that is only busy gets this long to answer. */
#define MIN_TIMEOUT_MS 1000

struct master_publish {
    struct hash_node node; /* once submitted; the hash is the request's number */
    struct list waiting;
    struct worker *worker;
    master_publish_done *done;
    void *owner;
    bool is_listing, is_command, is_relay;
    uint64_t stored;
    struct buffer encoded; /* once a command is submitted, this collects its reply */
    size_t body_bytes;
    uint64_t submitted_ms;
};

struct master_publishes {
    struct hash_table by_number;
    struct list waiting; /* oldest first */
    uint64_t last_number;
    size_t body_bytes;
};

bool master_publishes_start(struct worker *worker)
{
    worker->master_publishes = calloc(1, sizeof *worker->master_publishes);
    if (worker->master_publishes)
        list_init(&worker->master_publishes->waiting);
    return worker->master_publishes != NULL;
}

static struct master_publish *publish_new(struct worker *worker, master_publish_done *done,
                                          void *owner)
{
    struct master_publish *publish = malloc(sizeof *publish);
    if (!publish)
        return NULL;
    *publish = (struct master_publish){.worker = worker, .done = done, .owner = owner};
    list_init(&publish->waiting);
    /* Most events fit in this, and so need no second allocation. */
    buffer_reserve(&publish->encoded, 512);
    return publish;
}

struct master_publish *master_publish_begin(struct worker *worker,
                                            const struct publication *publication,
                                            master_publish_done *done, void *owner)
{
    struct master_publish *publish = publish_new(worker, done, owner);
    if (publish)
        publication_encode(publication, &publish->encoded);
    return publish;
}

struct master_publish *master_command_begin(struct worker *worker,
                                            const struct api_request *request,
                                            master_publish_done *done, void *owner)
{
    struct master_publish *publish = publish_new(worker, done, owner);
    if (publish) {
        publish->is_command = true;
        api_request_encode(request, &publish->encoded);
    }
    return publish;
}

struct master_publish *master_subscriptions_begin(struct worker *worker, struct text prefix,
                                                  struct text after, master_publish_done *done,
                                                  void *owner)
{
    struct master_publish *publish = publish_new(worker, done, owner);
    if (publish) {
        publish->is_listing = true;
        binary_put_text(&publish->encoded, prefix);
        binary_put_text(&publish->encoded, after);
    }
    return publish;
}

static void send_listing(struct channel *channel, uint64_t request, struct text encoded)
{
    struct buffer *out = channel_begin(channel, MESSAGE_PRESENCE);
    binary_put_u8(out, PRESENCE_LIST_SUBSCRIPTIONS);
    binary_put_u64(out, request);
    buffer_append_text(out, encoded);
    channel_end(channel);
}

struct master_publish *master_relay_begin(struct worker *worker, const struct relay_batch *batch,
                                          master_publish_done *done, void *owner)
{
    struct master_publish *publish = publish_new(worker, done, owner);
    if (publish) {
        publish->is_relay = true;
        relay_batch_encode(batch, &publish->encoded);
    }
    return publish;
}

uint64_t master_publish_stored(const struct master_publish *publish)
{
    return publish->stored;
}

static void drop_body(struct master_publish *publish)
{
    publish->worker->master_publishes->body_bytes -= publish->body_bytes;
    publish->body_bytes = 0;
    buffer_free(&publish->encoded);
}

void master_publish_cancel(struct master_publish *publish)
{
    if (!list_is_empty(&publish->waiting))
        hash_table_remove(&publish->worker->master_publishes->by_number, &publish->node);
    list_remove(&publish->waiting);
    drop_body(publish);
    free(publish);
}

static void complete(struct master_publish *publish, const struct error *error, struct text id)
{
    publish->done(publish->owner, error, id);
    master_publish_cancel(publish);
}

static void refuse(struct master_publish *publish, enum error_code code, struct text message)
{
    struct error error;
    error_set(&error, code, "%.*s", TEXT_FORMAT(message));
    complete(publish, &error, TEXT_ABSENT);
}

bool master_publishes_hold(struct worker *worker, size_t *held, size_t bytes, struct error *error)
{
    size_t total = worker->master_publishes->body_bytes - *held + bytes;
    if (bytes > max_u64(*held, SMALL_BODY_BYTES) && total > MAX_BODY_BYTES)
        return error_set(error, ERROR_UNAVAILABLE,
                         "too many large bodies are arriving at once; try again");
    worker->master_publishes->body_bytes = total;
    *held = bytes;
    return true;
}

bool master_publish_append(struct master_publish *publish, struct text piece, struct error *error)
{
    if (!master_publishes_hold(publish->worker, &publish->body_bytes,
                               publish->body_bytes + piece.length, error))
        return false;
    buffer_append_text(&publish->encoded, piece);
    return true;
}

uint64_t master_silence_ms(const struct worker *worker)
{
    if (!worker->channel)
        return UINT64_MAX;
    return clock_since(clock_monotonic_ms(), master_heartbeat_read(worker->worker_load));
}

static uint64_t silence_timeout_ms(const struct worker *worker)
{
    return max_u64(worker->config->liveness.stuck_after_ms, MIN_TIMEOUT_MS);
}

/* A master that is waiting for the disk or for Redis still sends heartbeats, and gets longer to
 * reply than a silent one. */
static uint64_t reply_timeout_ms(const struct worker *worker)
{
    return max_u64(worker->config->limits.request_timeout_ms, silence_timeout_ms(worker));
}

static bool master_is_silent(const struct worker *worker)
{
    return master_silence_ms(worker) >= silence_timeout_ms(worker);
}

void master_publish_submit(struct master_publish *publish)
{
    struct worker *worker = publish->worker;
    struct master_publishes *publishes = worker->master_publishes;
    if (master_is_silent(worker)) {
        refuse(publish, ERROR_UNAVAILABLE,
               TEXT("the master process does not answer; nothing was published"));
        return;
    }
    if (publish->encoded.failed || publishes->by_number.count >= MAX_WAITING ||
        channel_queued_bytes(worker->channel) > MAX_QUEUED_BYTES ||
        !hash_table_insert(&publishes->by_number, &publish->node, ++publishes->last_number)) {
        refuse(publish, ERROR_UNAVAILABLE,
               TEXT("too many publishes are waiting; nothing was published, try again"));
        return;
    }
    list_append(&publishes->waiting, &publish->waiting);
    publish->submitted_ms = clock_monotonic_ms();
    uint64_t deadline_ms = publish->submitted_ms + reply_timeout_ms(worker);
    struct text encoded = buffer_text(&publish->encoded);
    if (publish->is_listing)
        send_listing(worker->channel, publishes->last_number, encoded);
    else if (publish->is_command)
        message_send_command(worker->channel, publishes->last_number, deadline_ms, encoded);
    else
        (publish->is_relay ? message_send_relay : message_send_publish)(
            worker->channel,
            &(struct message_publish){publishes->last_number, deadline_ms, encoded});
    drop_body(publish);
}

void master_publishes_handle_reply(struct worker *worker, const struct message_published *reply)
{
    struct hash_node *node = hash_table_first(&worker->master_publishes->by_number, reply->request);
    if (!node)
        return;
    struct master_publish *publish = container_of(node, struct master_publish, node);
    publish->stored = reply->stored;
    if (reply->code == ERROR_NONE)
        complete(publish, NULL, reply->text);
    else
        refuse(publish, reply->code, reply->text);
}

static void refuse_as_unknown(struct master_publish *publish)
{
    refuse(publish, ERROR_OUTCOME_UNKNOWN,
           publish->is_command
               ? TEXT("the master process did not answer in time, so the request may or may not be "
                      "carried out; a key makes it safe to publish again")
               : TEXT("the master process did not answer in time, so the event may or may not be "
                      "published; an Idempotency-Key makes it safe to send again"));
}

void master_commands_handle_reply(struct worker *worker, const struct message_reply *reply)
{
    struct hash_node *node = hash_table_first(&worker->master_publishes->by_number, reply->request);
    if (!node)
        return;
    struct master_publish *command = container_of(node, struct master_publish, node);
    buffer_append_text(&command->encoded, reply->piece);
    if (!reply->is_last)
        return;
    if (!reply->piece.bytes && reply->code == ERROR_UNAVAILABLE)
        refuse(command, reply->code,
               TEXT("too many requests are waiting; nothing was carried out, try again"));
    else if (!reply->piece.bytes || command->encoded.failed)
        refuse_as_unknown(command);
    else
        complete(command, reply->code ? &(struct error){.code = reply->code} : NULL,
                 buffer_text(&command->encoded));
}

static void expire_oldest(struct master_publishes *publishes)
{
    struct master_publish *oldest =
        container_of(list_take(&publishes->waiting), struct master_publish, waiting);
    hash_table_remove(&publishes->by_number, &oldest->node);
    refuse_as_unknown(oldest);
}

void master_publishes_stop(struct worker *worker)
{
    struct master_publishes *publishes = worker->master_publishes;
    if (!publishes)
        return;
    while (!list_is_empty(&publishes->waiting))
        expire_oldest(publishes);
    hash_table_free(&publishes->by_number, NULL);
    free(publishes);
}

void master_publishes_expire(struct worker *worker)
{
    struct list *waiting = &worker->master_publishes->waiting;
    uint64_t now_ms = clock_monotonic_ms();
    while (!list_is_empty(waiting)) {
        struct master_publish *oldest = container_of(waiting->next, struct master_publish, waiting);
        if (!master_is_silent(worker) && now_ms < oldest->submitted_ms + reply_timeout_ms(worker))
            return;
        expire_oldest(worker->master_publishes);
    }
}

bool master_publishes_are_congested(const struct worker *worker)
{
    return worker->channel && (channel_queued_bytes(worker->channel) > CONGESTED_BYTES ||
                               worker->master_publishes->by_number.count > MAX_WAITING / 2);
}
