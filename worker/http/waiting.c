/* A held exchange is the transport of a stream that sends no bytes. The exchange is always resumed
 * from a timer, and never from within the stream's own code. */
#include "worker/http/waiting.h"

#include "base/os/timer_heap.h"
#include "worker/history/log_tail.h"
#include "worker/http/exchange.h"
#include "worker/stream/stream.h"

#include <stdlib.h>

#define RETRY_MS 3
#define RETRY_LIMIT_MS 2000

struct exchange_waits {
    struct timer_heap *timers;
    size_t count;
};

struct wait {
    struct exchange *exchange;
    struct timer timer;
    struct stream_handle stream; /* valid while exchange->is_held */
};

static void free_wait(struct wait *wait)
{
    struct exchange_waits *waits = wait->exchange->worker->exchange_waits;
    timer_heap_cancel(waits->timers, &wait->timer);
    waits->count--;
    free(wait);
}

static void on_cancel(void *context)
{
    struct wait *wait = context;
    const struct exchange *exchange = wait->exchange;
    if (exchange->is_held)
        transport_closed(exchange->worker, wait->stream,
                         exchange->cancel_reason ? exchange->cancel_reason : REASON_CLIENT_CLOSED);
    free_wait(wait);
}

static void on_timer(struct timer *timer, void *worker)
{
    struct wait *wait = container_of(timer, struct wait, timer);
    struct exchange *exchange = wait->exchange;
    if (exchange->is_held) {
        stream_raise(worker, stream_at(worker, wait->stream.index), ON_END, REASON_POLL_ANSWERED);
        return;
    }
    free_wait(wait);
    exchange_resume(exchange);
}

bool exchange_waits_start(struct worker *worker)
{
    struct exchange_waits *waits = worker->exchange_waits = calloc(1, sizeof *waits);
    if (waits)
        waits->timers = timer_heap_new(worker->base, on_timer, worker);
    return waits && waits->timers;
}

void exchange_waits_stop(struct worker *worker)
{
    if (worker->exchange_waits)
        timer_heap_free(worker->exchange_waits->timers);
    free(worker->exchange_waits);
}

static struct wait *begin_wait(struct exchange *exchange, const struct request *request,
                               uint64_t timeout_ms)
{
    struct exchange_waits *waits = exchange->worker->exchange_waits;
    if (!timer_heap_reserve(waits->timers, waits->count + 1))
        return NULL;
    struct wait *wait = malloc(sizeof *wait);
    if (!wait)
        return NULL;
    *wait = (struct wait){.exchange = exchange};
    waits->count++;
    timer_heap_set(waits->timers, &wait->timer, clock_monotonic_ms() + timeout_ms);
    if (exchange_suspend(exchange, request, (struct callback){on_cancel, wait}))
        return wait;
    free_wait(wait);
    return NULL;
}

bool exchange_retry_soon(struct exchange *exchange, const struct request *request)
{
    uint64_t now_ms = clock_monotonic_ms();
    if (exchange->retrying_since_ms == 0)
        exchange->retrying_since_ms = now_ms;
    /* A long wait is probably shared with many other requests, so those try less often. */
    uint64_t waited_ms = now_ms - exchange->retrying_since_ms;
    return waited_ms < RETRY_LIMIT_MS && begin_wait(exchange, request, RETRY_MS + waited_ms / 16);
}

bool exchange_may_be_behind(const struct exchange *exchange)
{
    const struct log_reader *log = log_tail_reader(exchange->worker->log_tail);
    uint64_t since_ms = exchange->retrying_since_ms;
    return log_reader_is_clustered(log) && (!since_ms || log_reader_complete_ms(log) <= since_ms);
}

static void end_hold(struct wait *wait, enum end_reason reason)
{
    wait->exchange->is_held = false;
    wait->exchange->hold_ended = reason;
    timer_heap_set(wait->exchange->worker->exchange_waits->timers, &wait->timer, 0);
}

static void discard(void *transport, struct text bytes)
{
    (void)transport, (void)bytes;
}

static void finish(void *transport)
{
    struct wait *wait = transport;
    struct worker *worker = wait->exchange->worker;
    if (!stream_table_is_current(worker->stream_table, wait->stream)) {
        end_hold(wait, REASON_OVERLOADED);
        return;
    }
    end_hold(wait, stream_table_status(worker->stream_table, wait->stream.index).reason);
    transport_closed(worker, wait->stream, REASON_NONE);
}

static void abort_hold(void *transport)
{
    end_hold(transport, REASON_OVERLOADED);
}

bool exchange_hold(struct exchange *exchange, const struct request *request,
                   const struct subscriber *subscriber, uint64_t timeout_ms)
{
    static const struct transport_ops ops = {
        .send = discard, .finish = finish, .abort = abort_hold};
    struct wait *wait = begin_wait(exchange, request, timeout_ms);
    if (!wait)
        return false;
    exchange->is_held = true;
    exchange->retrying_since_ms = 0;
    struct transport transport = {.ops = &ops, .context = wait, .handle = &wait->stream};
    exchange->ops->begin_hold(exchange->owner, &transport);
    const struct subscriber_connection carrier = exchange_describe_connection(exchange);
    stream_subscribe(exchange->worker, subscriber, &carrier, &transport);
    return true;
}
