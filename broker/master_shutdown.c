#include "broker/master_shutdown.h"

#include "admin/admin.h"
#include "base/os/loop.h"
#include "base/util/clock.h"
#include "broker/publish/publisher.h"
#include "broker/workers/supervisor.h"

#include <event2/event.h>
#include <stdlib.h>

#define STEP_MS 4
/* Workers give their streams all of drain_timeout, and then need a moment themselves. */
#define EXIT_GRACE_MS 500
/* For a client that was accepted at the last moment to send its request. */
#define LINGER_MS 100
/* For the last sync of the history. */
#define CLOSE_ALLOWANCE_MS 10000

static void kill_stragglers(struct master *master)
{
    for (size_t worker_slot = 0; worker_slot < supervisor_worker_slots(master->supervisor);
         worker_slot++) {
        const struct child *child = supervisor_child(master->supervisor, worker_slot);
        if (child)
            supervisor_kill(master->supervisor, child, "has outlasted liveness.drain_timeout");
    }
}

/* An inherited socket outlives this broker, so its clients can be spared any failure. */
static void leave_admin_sockets(struct master *master, uint64_t now_ms)
{
    const struct endpoint *endpoints = master->listeners.endpoints;
    if (!endpoints[LISTENER_ADMIN].inherited && !endpoints[LISTENER_PUBLISH].inherited)
        return;
    admin_drain(master->admin, true);
    master->linger_deadline_ms = now_ms + LINGER_MS;
}

static void advance(struct master *master, uint64_t now_ms)
{
    bool is_late = now_ms >= master->drain_deadline_ms;
    if (is_late)
        kill_stragglers(master);
    if (master->phase == PHASE_DRAINING && supervisor_is_empty(master->supervisor)) {
        master->phase = PHASE_LINGERING;
        leave_admin_sockets(master, now_ms);
    }
    if (master->phase == PHASE_LINGERING && now_ms >= master->linger_deadline_ms)
        master->phase = PHASE_SETTLING;
    if (master->phase == PHASE_SETTLING && (is_late || publisher_is_idle(master->publisher)))
        master->phase = PHASE_STOPPED;
}

static void on_step(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct master *master = context;
    advance(master, clock_monotonic_ms());
    if (master->phase == PHASE_STOPPED)
        event_base_loopbreak(master->base);
    else if (!loop_set_timer(master->drain_step, STEP_MS))
        drain_abandon(master, "out of memory");
}

bool drain_prepare(struct master *master)
{
    master->drain_step = evtimer_new(master->base, on_step, master);
    return master->drain_step != NULL;
}

void drain_begin(struct master *master)
{
    if (master->phase >= PHASE_DRAINING)
        return;
    uint64_t allowed_ms = master->config->liveness.drain_timeout_ms + EXIT_GRACE_MS;
    master->phase = PHASE_DRAINING;
    master->drain_deadline_ms = clock_monotonic_ms() + allowed_ms;
    logging_info("draining");
    notify_stopping(allowed_ms + CLOSE_ALLOWANCE_MS);
    admin_drain(master->admin, false);
    supervisor_drain(master->supervisor);
    listeners_leave_to_workers(&master->listeners);
    event_active(master->drain_step, EV_TIMEOUT, 0);
}

void drain_abandon(struct master *master, const char *cause)
{
    logging_error("%s; stopping", cause);
    master->phase = PHASE_STOPPED;
    master->exit_status = EXIT_FAILURE;
    event_base_loopbreak(master->base);
}
