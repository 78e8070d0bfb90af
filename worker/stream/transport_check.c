/* Scans the stream table from a timer, a slice at a time, so that the event loop stays
 * responsive. */
#include "worker/stream/transport_check.h"

#include "base/os/loop.h"
#include "base/util/clock.h"
#include "worker/stream/stream.h"

#include <event2/event.h>
#include <stdlib.h>

#define SLOTS_PER_TURN 2048

struct transport_check {
    struct event *timer;
    uint32_t next_slot;
};

static void check_stream(struct worker *worker, struct stream *stream)
{
    bool gone =
        stream->transport && stream->ops->is_gone && stream->ops->is_gone(stream->transport);
    if (gone && stream->suspected)
        stream_table_set_cause(worker->stream_table, stream_index(worker, stream),
                               CAUSE_H2_STREAM_GONE, clock_monotonic_ms());
    stream->suspected = gone;
}

static void schedule_scan(struct transport_check *transport_check, uint64_t delay_ms)
{
    if (!loop_set_timer(transport_check->timer, delay_ms))
        logging_error("the sweep of HTTP/2 streams has stopped: out of memory");
}

static void scan_slice(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct worker *worker = context;
    struct transport_check *transport_check = worker->transport_check;
    bool any = worker->counters->by_protocol[PROTOCOL_H2] > 0;
    uint32_t end =
        any ? stream_table_high_water(stream_table_writer_table(worker->stream_table)) : 0;
    for (int i = 0; i < SLOTS_PER_TURN && transport_check->next_slot < end; i++) {
        struct stream *stream = stream_at(worker, transport_check->next_slot++);
        if (stream)
            check_stream(worker, stream);
    }
    bool done = transport_check->next_slot >= end;
    if (done)
        transport_check->next_slot = 0;
    schedule_scan(transport_check, done ? worker->config->liveness.audit_interval_ms : 1);
}

void transport_check_reconfigure(struct worker *worker)
{
    schedule_scan(worker->transport_check, 0);
}

bool transport_check_start(struct worker *worker)
{
    struct transport_check *transport_check = worker->transport_check =
        calloc(1, sizeof *transport_check);
    if (!transport_check ||
        !(transport_check->timer = evtimer_new(worker->base, scan_slice, worker)))
        return false;
    schedule_scan(transport_check, 0);
    return true;
}

void transport_check_stop(struct worker *worker)
{
    if (worker->transport_check && worker->transport_check->timer)
        event_free(worker->transport_check->timer);
    free(worker->transport_check);
}
