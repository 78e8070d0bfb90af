/* A timer checks every few milliseconds whether the shutdown can move on to its next phase. */
#include "broker/master_shutdown.h"

#include "admin/admin.h"
#include "base/os/loop.h"
#include "base/util/clock.h"
#include "broker/identity/authorizer.h"
#include "broker/identity/key_sets.h"
#include "broker/master_readiness.h"
#include "broker/presence/presence.h"
#include "broker/publish/publisher.h"
#include "broker/workers/supervisor.h"

#include <event2/event.h>
#include <stdlib.h>

#define STEP_MS 4
/* Workers may spend all of drain_timeout on their streams, and then need this long to exit. */
#define EXIT_GRACE_MS 500
/* How long an admin client that was accepted at the last moment has to send its request. */
#define LINGER_MS 100
/* The extra time that systemd is asked to allow for the final fsync of the history. */
#define CLOSE_ALLOWANCE_MS 10000

/* A socket inherited from systemd, or kept for an upgrade, stays open after this broker exits. So
 * stop accepting on it: new clients then wait in its queue for the next broker, instead of getting
 * an error from this one. */
static void stop_accepting_on_inherited_sockets(struct master *master, uint64_t now_ms)
{
    const struct listen_socket *sockets = master->listeners.sockets;
    if (sockets[LISTENER_ADMIN].origin == SOCKET_BOUND &&
        sockets[LISTENER_PUBLISH].origin == SOCKET_BOUND &&
        master->upgrade.step != UPGRADE_RESTARTING)
        return;
    admin_drain(master->admin, true);
    master->linger_deadline_ms = now_ms + LINGER_MS;
}

static void advance(struct master *master, uint64_t now_ms)
{
    bool is_late = now_ms >= master->drain_deadline_ms;
    if (is_late)
        worker_list_kill(&master->workers, "has outlasted liveness.drain_timeout");
    if (master->phase == PHASE_DRAINING && worker_list_is_empty(&master->workers)) {
        master->phase = PHASE_LINGERING;
        stop_accepting_on_inherited_sockets(master, now_ms);
    }
    if (master->phase == PHASE_LINGERING && now_ms >= master->linger_deadline_ms)
        master->phase = PHASE_FLUSHING;
    if (master->phase == PHASE_FLUSHING && (is_late || publisher_is_idle(master->publisher)))
        master->phase = PHASE_STOPPED;
}

static void on_step(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct master *master = context;
    if (master->phase < PHASE_DRAINING) /* liveness.stop_delay is over */
        shutdown_begin(master);
    advance(master, clock_monotonic_ms());
    if (master->phase == PHASE_STOPPED)
        event_base_loopbreak(master->base);
    else if (!loop_set_timer(master->shutdown_timer, STEP_MS))
        shutdown_abort(master, "out of memory");
}

bool shutdown_prepare(struct master *master)
{
    master->shutdown_timer = evtimer_new(master->base, on_step, master);
    return master->shutdown_timer != NULL;
}

static uint64_t allowed_ms(const struct master *master)
{
    return master->config->liveness.drain_timeout_ms + EXIT_GRACE_MS;
}

void shutdown_begin_restart(struct master *master)
{
    master->phase = PHASE_DRAINING;
    master->drain_deadline_ms = clock_monotonic_ms() + allowed_ms(master);
    master_update_readiness(master);
    logging_info("draining");
    admin_drain(master->admin, false);
    presence_stop(master->presence);
    supervisor_drain(master->supervisor);
    event_active(master->shutdown_timer, EV_TIMEOUT, 0);
}

void shutdown_begin(struct master *master)
{
    upgrade_cancel(master);
    if (master->phase >= PHASE_DRAINING)
        return;
    shutdown_begin_restart(master);
    systemd_notify_stopping(&master->notifier, allowed_ms(master) + CLOSE_ALLOWANCE_MS);
    listeners_close_public(&master->listeners);
}

void shutdown_begin_after_delay(struct master *master)
{
    uint64_t delay_ms = master->config->liveness.stop_delay_ms;
    if (delay_ms == 0 || master->phase != PHASE_SERVING || master->is_stop_delayed ||
        !loop_set_timer(master->shutdown_timer, delay_ms)) {
        shutdown_begin(master);
        return;
    }
    upgrade_cancel(master);
    master->is_stop_delayed = true;
    master_update_readiness(master);
    logging_info("no longer ready; draining in %.1f s", (double)delay_ms / 1000);
    systemd_notify_stopping(&master->notifier, delay_ms + CLOSE_ALLOWANCE_MS);
}

void shutdown_abort(struct master *master, const char *cause)
{
    logging_error("%s; stopping", cause);
    master->phase = PHASE_STOPPED;
    master->exit_status = EXIT_FAILURE;
    event_base_loopbreak(master->base);
}

void shutdown_stop_outgoing(struct master *master)
{
    presence_free(master->presence);
    master->presence = NULL;
    key_sets_free(master->key_sets);
    authorizer_free(master->authorizer);
    outgoing_free(master->outgoing);
    master->key_sets = NULL;
    master->authorizer = NULL;
    master->outgoing = NULL;
}
