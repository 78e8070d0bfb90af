#include "worker/stream/transport_check.h"

#include "base/os/loop.h"
#include "base/util/clock.h"
#include "worker/stream/stream.h"

#include <event2/event.h>
#include <stdlib.h>

#define SLOTS_PER_TURN 2048

struct witness {
    struct event *timer;
    uint32_t next_slot;
};

static void question(struct worker *worker, struct stream *stream)
{
    bool gone =
        stream->transport && stream->ops->is_gone && stream->ops->is_gone(stream->transport);
    if (gone && stream->suspected)
        slab_post_cause(worker->slab, stream_index(worker, stream), CAUSE_H2_STREAM_GONE,
                        clock_monotonic_ms());
    stream->suspected = gone;
}

static void sweep_in(struct witness *witness, uint64_t delay_ms)
{
    if (!loop_set_timer(witness->timer, delay_ms))
        log_error("the sweep of HTTP/2 streams has stopped: out of memory");
}

static void sweep_slice(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct worker *worker = context;
    struct witness *witness = worker->witness;
    bool any = worker->counters->by_protocol[PROTOCOL_H2] > 0;
    uint32_t end = any ? slab_high_water(slab_writer_slab(worker->slab)) : 0;
    for (int i = 0; i < SLOTS_PER_TURN && witness->next_slot < end; i++) {
        struct stream *stream = stream_at(worker, witness->next_slot++);
        if (stream)
            question(worker, stream);
    }
    bool done = witness->next_slot >= end;
    if (done)
        witness->next_slot = 0;
    sweep_in(witness, done ? worker->config->liveness.audit_interval_ms : 1);
}

void witness_reconfigure(struct worker *worker)
{
    sweep_in(worker->witness, 0);
}

bool witness_start(struct worker *worker)
{
    struct witness *witness = worker->witness = calloc(1, sizeof *witness);
    if (!witness || !(witness->timer = evtimer_new(worker->base, sweep_slice, worker)))
        return false;
    sweep_in(witness, 0);
    return true;
}

void witness_stop(struct worker *worker)
{
    if (worker->witness && worker->witness->timer)
        event_free(worker->witness->timer);
    free(worker->witness);
}
