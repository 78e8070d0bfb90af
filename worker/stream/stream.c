/* The states, timers and release of streams, and the reports that transports make about them.
 *
 * Each stream has one timer. It is never moved to a later time, because a busy stream would have to
 * move it at every write. Instead on_deadline works out what is due when the timer fires, and sets
 * it again. */
#include "worker/stream/stream.h"
#include "worker/report/access_log.h"

#include "base/util/clock.h"
#include "shm/region.h"
#include "worker/fault_injection.h"
#include "worker/history/log_tail.h"
#include "worker/presence/stream_presence.h"
#include "worker/stream/limits.h"
#include "worker/stream/lookup.h"

#include <stdlib.h>

/* Streams are not allocated with malloc, so AddressSanitizer has to be told which are free. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)0)
#endif

#define ALL_BYTES (STREAM_TABLE_MAX_SLOTS * sizeof(struct stream))
#define TOKEN_EXPIRY_BYTES (STREAM_TABLE_MAX_SLOTS * sizeof(uint64_t))

#define REFRESHED_PER_TURN 4096
#define REAPED_PER_TURN 1024

struct stream *stream_at(struct worker *worker, uint32_t index)
{
    return stream_table_is_live(stream_table_writer_table(worker->stream_table), index)
               ? &worker->streams->all[index]
               : NULL;
}

static void enqueue(struct list *queue, struct stream *stream)
{
    list_remove(&stream->queued);
    list_append(queue, &stream->queued);
}

/* A stream may live up to a tenth longer than max_stream_age, so that clients that connected
 * together do not all reconnect together. */
static uint64_t max_age_deadline_ms(const struct worker *worker, const struct stream *stream)
{
    uint64_t age_ms = worker->config->max_stream_age_ms;
    if (age_ms == 0)
        return UINT64_MAX;
    return stream_table_opened_ms(worker->stream_table, stream_index(worker, stream)) + age_ms +
           age_ms * stream->age_jitter / (UINT64_C(10) * UINT8_MAX);
}

/* When a retiring worker ends the stream, so that its client moves to a new worker. A stream that
 * opened after the moving began is left to the end: its client may be reconnecting over an HTTP/2
 * connection that other streams keep open, and would be sent away again and again. */
static uint64_t retirement_deadline_ms(const struct worker *worker, const struct stream *stream)
{
    if (worker->retiring_since_ms == 0)
        return UINT64_MAX;
    uint64_t end_ms = worker_retired_by_ms(worker), moving_ms = worker_moving_ms(worker);
    if (stream_table_opened_ms(worker->stream_table, stream_index(worker, stream)) + moving_ms >=
        end_ms)
        return end_ms;
    return end_ms - moving_ms * stream->age_jitter / UINT8_MAX;
}

/* How long the token has left by the wall clock. The stream must have a token. */
static uint64_t token_left_ms(const struct worker *worker, const struct stream *stream)
{
    return clock_since(worker->streams->token_expiry_ms[stream_index(worker, stream)],
                       clock_wall_ms());
}

void stream_set_token_expiry(struct worker *worker, struct stream *stream, uint64_t wall_ms)
{
    stream->has_token = true;
    worker->streams->token_expiry_ms[stream_index(worker, stream)] = wall_ms;
}

void stream_check_token(struct worker *worker, struct stream *stream)
{
    if (stream->has_token && token_left_ms(worker, stream) == 0)
        stream_raise(worker, stream, ON_END, REASON_TOKEN_EXPIRED);
}

/* When the timeout of the current state is due. While STREAMING, that is the next heartbeat. */
static uint64_t timeout_ms(const struct worker *worker, const struct stream *stream)
{
    const struct config *config = worker->config;
    switch (stream_status(worker, stream).state) {
    case STATE_STREAMING:
        return stream->since_ms + config->liveness.heartbeat_ms;
    case STATE_BLOCKED:
        return stream->since_ms + config->liveness.stall_timeout_ms;
    case STATE_DRAINING:
        return stream->since_ms + config->liveness.drain_timeout_ms;
    default:
        return stream->since_ms + config->limits.request_timeout_ms;
    }
}

/* Writes the stream's next deadline to the stream table, where the audit checks it, and returns
 * it. */
static uint64_t post_deadline(struct worker *worker, struct stream *stream, uint64_t now_ms)
{
    uint64_t due_ms = timeout_ms(worker, stream);
    if (stream_status(worker, stream).reason == REASON_NONE) {
        due_ms = min_u64(due_ms, max_age_deadline_ms(worker, stream));
        due_ms = min_u64(due_ms, retirement_deadline_ms(worker, stream));
        if (stream->has_token)
            due_ms = min_u64(due_ms, now_ms + token_left_ms(worker, stream));
    }
    stream_table_set_deadline(worker->stream_table, stream_index(worker, stream), due_ms);
    return due_ms;
}

static void set_deadline(struct worker *worker, struct stream *stream, uint64_t now_ms)
{
    struct stream_status status = stream_status(worker, stream);
    if (status.state == STATE_ERROR || status.state == STATE_COMPLETE)
        return;
    uint64_t due_ms = post_deadline(worker, stream, now_ms);
    /* A blocked stream is not woken by new events, so check at intervals how far behind it is. */
    if (status.state == STATE_BLOCKED)
        due_ms = min_u64(due_ms, now_ms + worker_check_interval_ms(worker));
    if (FAULT(lose_timer))
        return;
    timer_heap_set_no_later_than(worker->streams->timers, &stream->timer, due_ms);
}

static void post_behind(struct worker *worker, struct stream *stream)
{
    stream_table_set_behind(worker->stream_table, stream_index(worker, stream),
                            subscription_behind(worker->log_tail, stream->subscription));
}

bool stream_raise(struct worker *worker, struct stream *stream, enum stream_event event,
                  enum end_reason reason)
{
    struct stream_status before = stream_status(worker, stream);
    struct stream_status after = state_next(before, event, reason);
    if (after.state == before.state)
        return false;
    uint64_t now_ms = clock_monotonic_ms();
    stream_table_set_status(worker->stream_table, stream_index(worker, stream), after, now_ms);
    stream->since_ms = now_ms;

    switch (after.state) {
    case STATE_DRAINING:
        enqueue(&worker->streams->woken, stream);
        /* fall through */
    case STATE_STREAMING:
    case STATE_BLOCKED:
        set_deadline(worker, stream, now_ms);
        break;
    case STATE_ERROR:
    case STATE_COMPLETE:
        timer_heap_cancel(worker->streams->timers, &stream->timer);
        stream_table_set_deadline(worker->stream_table, stream_index(worker, stream), 0);
        if (event != ON_REAP && !FAULT(skip_reaper))
            enqueue(&worker->streams->ended, stream);
        break;
    default:
        break;
    }
    return true;
}

void stream_note_write(struct worker *worker, struct stream *stream, uint64_t now_ms)
{
    stream->heartbeat_due = false;
    if (stream_status(worker, stream).state == STATE_STREAMING) {
        /* The timer is not moved. When it fires, on_deadline finds the later deadline. */
        stream->since_ms = max_u64(stream->since_ms, now_ms);
        post_deadline(worker, stream, now_ms);
    }
}

void stream_wake(void *worker, uint32_t index)
{
    struct streams *streams = ((struct worker *)worker)->streams;
    struct stream *stream = &streams->all[index];
    if (list_is_empty(&stream->queued))
        list_append(&streams->woken, &stream->queued);
}

static void on_deadline(struct timer *timer, void *context)
{
    struct worker *worker = context;
    struct stream *stream = container_of(timer, struct stream, timer);
    uint64_t now_ms = clock_monotonic_ms();
    stream_check_token(worker, stream);
    if (now_ms >= max_age_deadline_ms(worker, stream))
        stream_raise(worker, stream, ON_END, REASON_MAX_AGE);
    if (now_ms >= retirement_deadline_ms(worker, stream))
        stream_raise(worker, stream, ON_END, REASON_SHUTDOWN);

    if (now_ms >= timeout_ms(worker, stream) &&
        !stream_raise(worker, stream, ON_TIMEOUT, REASON_NONE)) {
        stream->heartbeat_due = true;
        stream->since_ms = now_ms;
        stream_wake(worker, stream_index(worker, stream));
    }
    if (stream_status(worker, stream).state == STATE_BLOCKED)
        post_behind(worker, stream);
    set_deadline(worker, stream, now_ms);
}

static struct stream *stream_of(struct worker *worker, struct stream_handle handle)
{
    if (stream_table_is_current(worker->stream_table, handle))
        return &worker->streams->all[handle.index];
    counter_add(&worker->counters->stale_handles, 1);
    return NULL;
}

void transport_stalled(struct worker *worker, struct stream_handle handle)
{
    struct stream *stream = stream_of(worker, handle);
    if (!stream)
        return;
    stream->backlogged = true;
    stream_raise(worker, stream, ON_STALL, REASON_NONE);
}

void transport_flushed(struct worker *worker, struct stream_handle handle)
{
    struct stream *stream = stream_of(worker, handle);
    if (!stream)
        return;
    stream->backlogged = false;
    stream_raise(worker, stream, ON_FLUSHED, REASON_NONE);
    if (list_is_empty(&stream->queued))
        list_append(&worker->streams->catching_up, &stream->queued);
}

void transport_waits(struct worker *worker, struct stream_handle handle, enum stream_cause cause,
                     uint64_t since_ms)
{
    struct stream *stream = stream_of(worker, handle);
    if (!stream || stream->suspected)
        return;
    stream_table_set_cause(worker->stream_table, handle.index, cause, since_ms);
    if (stream_status(worker, stream).state == STATE_BLOCKED)
        stream->since_ms = max_u64(stream->since_ms, since_ms);
}

void transport_closed(struct worker *worker, struct stream_handle handle, enum end_reason reason)
{
    struct stream *stream = stream_of(worker, handle);
    if (!stream)
        return;
    stream->transport = NULL;
    if (FAULT(skip_teardown))
        return;
    bool orderly = reason == REASON_NONE || reason == REASON_CLIENT_CLOSED;
    stream_raise(worker, stream, orderly ? ON_CLOSED : ON_FAIL, reason);
}

struct stream *stream_open(struct worker *worker, const struct stream_identity *identity,
                           const struct text *selectors, size_t selector_count,
                           struct stream_handle *handle)
{
    struct streams *streams = worker->streams;
    uint64_t now_ms = clock_monotonic_ms();
    if (!timer_heap_reserve(streams->timers, streams->live + 1) ||
        !stream_lookup_reserve(streams->lookup, selector_count) ||
        !stream_table_open(worker->stream_table, identity, selectors, selector_count, now_ms,
                           handle))
        return NULL;
    struct stream *stream = &streams->all[handle->index];
    ASAN_UNPOISON_MEMORY_REGION(stream, sizeof *stream);
    *stream = (struct stream){.since_ms = now_ms, .age_jitter = (uint8_t)random()};
    list_init(&stream->queued);
    stream_lookup_add(streams->lookup, handle->index, identity->subject, selectors, selector_count);
    streams->live++;
    set_deadline(worker, stream, now_ms);
    return stream;
}

static void reap(struct worker *worker, struct stream *stream)
{
    if (stream->transport)
        stream->ops->abort(stream->transport);
    if (stream_status(worker, stream).state == STATE_ERROR)
        stream_raise(worker, stream, ON_REAP, REASON_NONE);

    if (stream->subscription)
        subscription_close(worker->log_tail, stream->subscription);
    if (stream->has_presence)
        stream_presence_close(worker, stream_index(worker, stream));
    stream_limits_release(worker, stream);
    stream_lookup_remove(worker->streams->lookup, stream_index(worker, stream));
    list_remove(&stream->queued);
    stream_raise(worker, stream, ON_REAP, REASON_NONE);
    access_log_stream(worker, stream_index(worker, stream));
    worker->streams->live--;
    ASAN_POISON_MEMORY_REGION(stream, sizeof *stream);
}

void streams_reap(struct worker *worker)
{
    struct list *ended = &worker->streams->ended;
    for (int i = 0; i < REAPED_PER_TURN && !list_is_empty(ended); i++)
        reap(worker, container_of(list_take(ended), struct stream, queued));
}

void stream_abandon(struct worker *worker, struct stream *stream)
{
    stream_raise(worker, stream, ON_FAIL, REASON_LEAKED);
    enqueue(&worker->streams->ended, stream);
}

/* The stream's selectors, joined by LF, in the scratch buffer. Absent if they cannot be read. */
static struct text read_selectors(struct worker *worker, const struct stream *stream)
{
    struct stream_snapshot snapshot;
    return stream_table_snapshot(stream_table_writer_table(worker->stream_table),
                                 stream_index(worker, stream), &snapshot, &worker->streams->scratch)
               ? snapshot.selectors
               : TEXT_ABSENT;
}

/* Only a new request brings the token's info, and shows that the client may see the members. So a
 * stream that has gained or lost a presence topic is told to reconnect. */
static void check_presence_topics(struct worker *worker, struct stream *stream)
{
    if (!stream->wants_presence)
        return;
    struct text selectors = read_selectors(worker, stream);
    if (selectors.bytes &&
        !stream_presence_is_current(worker, stream_index(worker, stream), selectors))
        stream_raise(worker, stream, ON_END, REASON_SHUTDOWN);
}

static bool are_ungranted_ones_public(const struct config *config, const struct stream *stream,
                                      struct text selectors)
{
    struct text selector;
    for (size_t i = 0; text_split(&selectors, '\n', &selector); i++)
        if ((stream->ungranted_selectors & selector_bit(i)) &&
            !config_texts_cover(config->auth.public_selectors, selector))
            return false;
    return true;
}

void stream_check_ungranted_access(struct worker *worker, struct stream *stream)
{
    if (stream->relies_on_anonymous && !worker->config->mercure.anonymous)
        stream_raise(worker, stream, ON_END, REASON_SHUTDOWN);
    if (!worker->streams->public_topics_changed || !stream->ungranted_selectors)
        return;
    struct text selectors = read_selectors(worker, stream);
    if (!selectors.bytes || !are_ungranted_ones_public(worker->config, stream, selectors))
        stream_raise(worker, stream, ON_END, REASON_SHUTDOWN);
    buffer_clear(&worker->streams->scratch);
}

static void refresh_some(struct worker *worker)
{
    struct streams *streams = worker->streams;
    uint64_t now_ms = clock_monotonic_ms();
    for (int i = 0; i < REFRESHED_PER_TURN && streams->unrefreshed_slots > 0; i++) {
        struct stream *stream = stream_at(worker, --streams->unrefreshed_slots);
        if (stream) {
            set_deadline(worker, stream, now_ms);
            stream_limits_recount(worker, stream);
            if (streams->presence_topics_changed)
                check_presence_topics(worker, stream);
            stream_check_ungranted_access(worker, stream);
        }
    }
}

void streams_continue_refresh(struct worker *worker)
{
    struct streams *streams = worker->streams;
    if (streams->unrefreshed_slots > 0)
        refresh_some(worker);
    streams->presence_topics_changed &= streams->unrefreshed_slots > 0;
    streams->public_topics_changed &= streams->unrefreshed_slots > 0;
}

void streams_note_changes(struct worker *worker, const struct config *next)
{
    const struct config *config = worker->config;
    if (!config_same_texts(config->presence.topics, next->presence.topics))
        worker->streams->presence_topics_changed = true;
    for (size_t i = 0; i < config->auth.public_selectors.count; i++)
        if (!config_texts_cover(next->auth.public_selectors,
                                config->auth.public_selectors.items[i]))
            worker->streams->public_topics_changed = true;
}

void streams_reconfigure(struct worker *worker)
{
    worker->streams->unrefreshed_slots =
        stream_table_high_water(stream_table_writer_table(worker->stream_table));
    streams_continue_refresh(worker);
}

/* After a step back there is nothing to do: a timer that fires early is set again. */
void streams_follow_clock(struct worker *worker)
{
    if (clock_step_check(&worker->streams->clock_watch) > 0)
        streams_reconfigure(worker);
}

bool streams_need_upkeep(const struct worker *worker)
{
    const struct streams *streams = worker->streams;
    return streams->unrefreshed_slots > 0 || !list_is_empty(&streams->ended) ||
           !list_is_empty(&streams->end_commands);
}

bool streams_start(struct worker *worker)
{
    struct streams *streams = worker->streams = calloc(1, sizeof *streams);
    if (!streams)
        return false;
    list_init(&streams->woken);
    list_init(&streams->catching_up);
    list_init(&streams->ended);
    list_init(&streams->end_commands);
    streams->all = region_map(-1, ALL_BYTES, true);
    streams->token_expiry_ms = region_map(-1, TOKEN_EXPIRY_BYTES, true);
    streams->lookup = stream_lookup_new();
    streams->timers = timer_heap_new(worker->base, on_deadline, worker);
    return streams->all && streams->token_expiry_ms && streams->lookup && streams->timers;
}

void streams_stop(struct worker *worker)
{
    struct streams *streams = worker->streams;
    if (!streams)
        return;
    if (streams->all)
        ASAN_UNPOISON_MEMORY_REGION(
            streams->all, stream_table_high_water(stream_table_writer_table(worker->stream_table)) *
                              sizeof(struct stream));
    region_unmap(streams->all, ALL_BYTES);
    region_unmap(streams->token_expiry_ms, TOKEN_EXPIRY_BYTES);
    stream_lookup_free(streams->lookup);
    hash_table_free(&streams->counted_tenants, NULL);
    timer_heap_free(streams->timers);
    buffer_free(&streams->scratch);
    free(streams);
}
