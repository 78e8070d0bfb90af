/* Serves the queues of streams that have something to send, one batch for each stream in each turn
 * of the loop. */
#include "worker/stream/send.h"

#include "base/util/clock.h"
#include "worker/history/log_tail.h"
#include "worker/presence/stream_presence.h"
#include "worker/stream/lookup.h"

#include <stdlib.h>

/* A client that stops reading leaves at most one batch unsent in its transport. Once those add up
 * to the worker's budget, batches become small, so that every client is still served and memory
 * stays bounded. A client that has taken more than its buffers could hold is known to read, and
 * keeps full batches up to twice the budget, so that stuck clients do not slow it down. */
#define BATCH_BYTES ((size_t)32 << 10)
#define SMALL_BATCH_BYTES ((size_t)1 << 10)
#define UNSENT_BUDGET_BYTES ((size_t)64 << 20)
#define KNOWN_READER_BYTES (512u << 10)

/* Limits for one turn of the loop. Streams that are catching up get less, so that live streams are
 * not delayed. */
struct turn_limits {
    size_t streams, bytes, work;
};

static const struct turn_limits WOKEN = {512, (size_t)2 << 20, 8192};
static const struct turn_limits CATCHING_UP = {64, (size_t)512 << 10, 2048};
#define NEW_STREAMS_WORK 2048
#define BATCH_WORK 1024

static uint64_t sent_bytes(const struct worker *worker, const struct stream *stream)
{
    return stream_table_sent_bytes(worker->stream_table, stream_index(worker, stream));
}

static size_t batch_limit(const struct worker *worker, const struct stream *stream)
{
    uint64_t unsent = worker->counters->unsent_bytes;
    bool has_room =
        unsent <= UNSENT_BUDGET_BYTES ||
        (unsent <= 2 * UNSENT_BUDGET_BYTES && sent_bytes(worker, stream) >= KNOWN_READER_BYTES);
    return has_room ? BATCH_BYTES : SMALL_BATCH_BYTES;
}

static void read_batch(struct worker *worker, struct stream *stream, size_t work,
                       struct batch *batch)
{
    const struct batch_limits limits = {batch_limit(worker, stream), work};
    subscription_read_batch(worker->log_tail, stream->subscription, limits,
                            &worker->streams->scratch, batch);
    worker->streams->send_work += batch->work;
    stream_table_set_behind(worker->stream_table, stream_index(worker, stream), batch->behind);
}

static void count(struct worker *worker, struct stream *stream, const struct batch *batch)
{
    uint32_t index = stream_index(worker, stream);
    stream_table_add_sent(worker->stream_table, index, batch->events,
                          worker->streams->scratch.length);
    if (stream->subscription)
        stream_table_set_position(worker->stream_table, index,
                                  subscription_client_position(stream->subscription));
    if (batch->gaps_evicted + batch->gaps_unknown_cursor > 0)
        stream_table_add_gaps(worker->stream_table, index,
                              batch->gaps_evicted + batch->gaps_unknown_cursor,
                              batch->gap_position);
    counter_add(&worker->counters->gaps_evicted, batch->gaps_evicted);
    counter_add(&worker->counters->gaps_unknown_cursor, batch->gaps_unknown_cursor);
    if (batch->live_time_us)
        stream_table_observe_latency(worker->stream_table,
                                     clock_since(clock_wall_us(), batch->live_time_us));
}

/* Sends the scratch buffer. Returns false if the stream has failed or its transport has closed. */
static bool send_scratch(struct worker *worker, struct stream *stream, const struct batch *batch,
                         uint64_t now_ms)
{
    struct buffer *scratch = &worker->streams->scratch;
    if (batch->failed || scratch->failed) {
        stream_raise(worker, stream, ON_FAIL, REASON_OVERLOADED);
        return false;
    }
    if (scratch->length > 0) {
        count(worker, stream, batch);
        stream_note_write(worker, stream, now_ms);
        stream->ops->send(stream->transport, buffer_text(scratch));
    }
    return stream->transport != NULL;
}

static void requeue(struct worker *worker, struct stream *stream)
{
    if (!stream->backlogged && list_is_empty(&stream->queued))
        list_append(&worker->streams->catching_up, &stream->queued);
}

/* Presence events go between the log's events, and not before the opening, which a replay may
 * delay. */
static void add_presence(struct worker *worker, struct stream *stream, struct batch *batch)
{
    struct buffer *scratch = &worker->streams->scratch;
    if (stream->has_presence && !batch->finished &&
        sent_bytes(worker, stream) + scratch->length > 0 &&
        !subscription_is_mid_event(stream->subscription))
        batch->more |= stream_presence_read(worker, stream_index(worker, stream),
                                            batch_limit(worker, stream), scratch);
}

/* Sends the stream's next batch, or a heartbeat if one is due and there is nothing else. */
static void send_batch(struct worker *worker, struct stream *stream, size_t work, uint64_t now_ms)
{
    struct buffer *scratch = &worker->streams->scratch;
    struct batch batch = {0};
    read_batch(worker, stream, work, &batch);
    add_presence(worker, stream, &batch);
    if (stream->heartbeat_due && scratch->length == 0 && !batch.finished &&
        !subscription_is_mid_event(stream->subscription)) {
        subscription_heartbeat(worker->log_tail, stream->subscription, scratch);
        counter_add(&worker->counters->heartbeats, 1);
    }
    /* Set the reason before sending. Otherwise a client that closes on seeing the last event could
     * make the reason client_closed. */
    if (batch.finished && !batch.failed)
        stream_raise(worker, stream, ON_END, REASON_FINISHED);
    if (batch.stopped != REASON_NONE && !batch.failed)
        stream_raise(worker, stream, ON_END, batch.stopped);
    if (send_scratch(worker, stream, &batch, now_ms) && batch.more)
        requeue(worker, stream);
}

void stream_send_first_batch(struct worker *worker, struct stream *stream, uint64_t now_ms)
{
    send_batch(worker, stream, worker->streams->send_work < NEW_STREAMS_WORK ? BATCH_WORK : 0,
               now_ms);
}

void stream_append_end(struct worker *worker, const struct encoder *encoder, enum end_reason reason,
                       struct text id)
{
    /* The jitter keeps clients that are disconnected together from reconnecting together. */
    uint64_t retry_ms = worker->config->retry_ms;
    retry_ms += (uint64_t)random() % max_u64(retry_ms, 1);
    const struct encoder_ending ending = {.reason = reason, .id = id, .retry_ms = retry_ms};
    encoder->end(encoder, &ending, &worker->streams->scratch);
}

void stream_send_end(struct worker *worker, struct stream *stream, const struct encoder *encoder,
                     struct text id, uint64_t now_ms)
{
    stream_append_end(worker, encoder, stream_status(worker, stream).reason, id);
    stream->end_sent = true;
    if (send_scratch(worker, stream, &(struct batch){0}, now_ms))
        stream->ops->finish(stream->transport);
}

/* An event that is partly sent must be completed before the stream's last bytes. */
static void continue_draining(struct worker *worker, struct stream *stream, uint64_t now_ms)
{
    if (!subscription_is_mid_event(stream->subscription)) {
        stream_send_end(worker, stream, subscription_encoder(stream->subscription), TEXT_ABSENT,
                        now_ms);
        return;
    }
    struct batch batch;
    read_batch(worker, stream, BATCH_WORK, &batch);
    if (send_scratch(worker, stream, &batch, now_ms) &&
        (batch.more || !subscription_is_mid_event(stream->subscription)))
        requeue(worker, stream);
}

static void serve(struct worker *worker, struct stream *stream, uint64_t now_ms)
{
    buffer_clear(&worker->streams->scratch);
    if (stream->backlogged && stream->subscription)
        subscription_note_blocked(stream->subscription);
    if (!stream->transport || stream->backlogged || stream->end_sent)
        return;
    /* The timer may fire a turn late, and no event may be sent after the token has expired. */
    stream_check_token(worker, stream);
    /* The refresh after a reload may not have reached this stream yet. */
    stream_check_ungranted_access(worker, stream);
    enum stream_state state = stream_status(worker, stream).state;
    /* A revocation that is still being carried out may be about to end this stream. */
    if (state == STATE_STREAMING &&
        stream_lookup_is_marked(worker->streams->lookup, stream_index(worker, stream)))
        requeue(worker, stream);
    else if (state == STATE_STREAMING)
        send_batch(worker, stream, BATCH_WORK, now_ms);
    else if (state == STATE_DRAINING)
        continue_draining(worker, stream, now_ms);
}

/* With thousands of streams, each one's memory has left the processor's caches by the time of its
 * next event. */
static void prefetch(const struct worker *worker, const struct stream *stream)
{
    __builtin_prefetch(stream->transport);
    __builtin_prefetch((const char *)stream->transport + 64);
    __builtin_prefetch(stream->subscription);
    stream_table_prefetch(worker->stream_table, stream_index(worker, stream));
}

/* A stream that is queued again waits for the next turn, because only then has its transport
 * reported whether it could write the last batch. */
static void serve_queue(struct worker *worker, struct list *queue, struct turn_limits limits)
{
    if (list_is_empty(queue))
        return;
    uint64_t now_ms = clock_monotonic_ms();
    struct list *end_of_turn = &worker->streams->end_of_turn;
    list_append(queue, end_of_turn);
    worker->streams->send_work = 0;
    for (size_t sent = 0; limits.streams > 0 && sent < limits.bytes &&
                          worker->streams->send_work < limits.work && queue->next != end_of_turn;
         limits.streams--) {
        struct stream *stream = container_of(list_take(queue), struct stream, queued);
        if (queue->next != end_of_turn)
            prefetch(worker, container_of(queue->next, struct stream, queued));
        serve(worker, stream, now_ms);
        sent += worker->streams->scratch.length;
    }
    list_remove(end_of_turn);
}

void streams_send(struct worker *worker)
{
    serve_queue(worker, &worker->streams->catching_up, CATCHING_UP);
    serve_queue(worker, &worker->streams->woken, WOKEN);
    worker->streams->send_work = 0;
}

void stream_final_flush(struct worker *worker, struct stream *stream)
{
    serve(worker, stream, clock_monotonic_ms());
}

bool streams_have_work(const struct worker *worker)
{
    return !list_is_empty(&worker->streams->woken) || !list_is_empty(&worker->streams->catching_up);
}
