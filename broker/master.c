#include "broker/master.h"

#include "admin/admin.h"
#include "base/os/loop.h"
#include "base/util/clock.h"
#include "base/util/random.h"
#include "broker/master_callbacks.h"
#include "broker/master_shutdown.h"
#include "broker/process/config_validate.h"
#include "broker/process/signals_and_limits.h"
#include "broker/workers/commands.h"

#include <event2/event.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>

#define SHORTEST_TICK_MS 5
#define LONGEST_TICK_MS 500
#define TICKS_PER_TIMEOUT 8

static uint64_t tick_interval_ms(const struct master *master)
{
    uint64_t timeout_ms = min_u64(master->config->liveness.stuck_after_ms,
                                  master->config->liveness.worker_timeout_ms);
    uint64_t interval_ms =
        min_u64(timeout_ms / TICKS_PER_TIMEOUT, master->notifier.feed_interval_ms);
    return max_u64(SHORTEST_TICK_MS, min_u64(interval_ms, LONGEST_TICK_MS));
}

static void on_tick(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct master *master = context;
    uint64_t now_ms = clock_monotonic_ms();
    master_heartbeat_post(master->kit.worker_load, now_ms);
    supervisor_inspect(master->supervisor, master->tick_interval_ms,
                       master->config->liveness.worker_timeout_ms);
    notify_feed_watchdog(&master->notifier, now_ms);
    if (master->phase == PHASE_SERVING && notify_wants_status(&master->notifier, now_ms)) {
        char status[NOTIFY_STATUS_BYTES];
        admin_summary(master->admin, status, sizeof status);
        notify_status(&master->notifier, status);
    }

    master->tick_interval_ms = tick_interval_ms(master);
    if (!loop_set_timer(master->tick, master->tick_interval_ms))
        drain_abandon(master, "out of memory");
}

static void on_signal(evutil_socket_t fd, short what, void *context)
{
    (void)what;
    struct master *master = context;
    struct signalfd_siginfo signal;
    while (read(fd, &signal, sizeof signal) == sizeof signal) {
        if (signal.ssi_signo == SIGCHLD)
            supervisor_reap(master->supervisor);
        else if (signal.ssi_signo != SIGHUP)
            drain_begin(master);
        else if (master->phase <= PHASE_SERVING)
            reload_request(master->reload, (struct completion){0});
    }
}

static void log_from_libevent(int severity, const char *message)
{
    logging_write(severity >= EVENT_LOG_WARN ? LEVEL_WARNING : LEVEL_DEBUG, "libevent: %s",
                  message);
}

/* All that may need root, and then giving it up. */
static bool take_place(struct master *master, struct error *error)
{
    const struct config *config = master->config;
    struct account account;
    if (!account_find(config->user, &account, error) ||
        !listeners_open(&master->listeners, config, &account, error))
        return false;
    if (account.switches && !account_make_folder(&account, text_from(config->history.dir), 0700))
        return error_set(error, ERROR_UNAVAILABLE, "history.dir: cannot create %s: %m",
                         config->history.dir);
    return account_enter(&account, config->user, error);
}

/* False, with errno set, on failure. */
static bool create_loop(struct master *master)
{
    event_set_log_callback(log_from_libevent);
    struct event_base *base = master->base = event_base_new();
    master->signal_fd = process_open_signals();
    if (!base || master->signal_fd < 0)
        return false;
    master->signals = event_new(base, master->signal_fd, EV_READ | EV_PERSIST, on_signal, master);
    master->tick = evtimer_new(base, on_tick, master);
    return master->signals && master->tick && event_add(master->signals, NULL) == 0 &&
           drain_prepare(master);
}

/* False, with errno set, on failure. */
static bool create_supervision(struct master *master)
{
    struct child_kit *kit = &master->kit;
    kit->worker_slots = master->config->workers;
    kit->listeners = &master->listeners;
    kit->worker_load = worker_load_create(kit->worker_slots);
    if (!kit->worker_load || !random_fill(kit->ticket_keys, sizeof kit->ticket_keys))
        return false;

    struct supervisor_hooks supervisor_hooks = wiring_for_supervisor(master);
    master->supervisor = supervisor_new(master->base, kit, &supervisor_hooks);
    if (!master->supervisor)
        return false;
    struct reload_hooks reload_hooks = wiring_for_reload(master);
    master->orders = orders_new(master->base, master->supervisor);
    master->reload = reload_new(master->base, &reload_hooks);
    return master->orders && master->reload;
}

static bool open_history(struct master *master, struct error *error)
{
    struct publisher_hooks hooks = wiring_for_publisher(master);
    master->publisher = publisher_open(master->base, master->config, &hooks, error);
    if (!master->publisher)
        return false;
    master->kit.log_fd = publisher_log_descriptor(master->publisher);
    master->kit.history_fd = publisher_history_descriptor(master->publisher);
    return true;
}

static bool open_admin(struct master *master, struct error *error)
{
    const struct endpoint *endpoints = master->listeners.endpoints;
    struct admin_sockets sockets = {endpoints[LISTENER_ADMIN].fd, endpoints[LISTENER_PUBLISH].fd,
                                    endpoints[LISTENER_STATUS].fd};
    struct master_api host = wiring_for_admin(master);
    master->admin = admin_new(master->base, master->config, &host, &sockets, error);
    return master->admin != NULL;
}

static bool start(struct master *master, const char *config_path, struct error *error)
{
    if (!process_prepare())
        return error_set(error, ERROR_UNAVAILABLE, "cannot prepare the process: %m");
    logging_start("master");
    master->config = settings_load(config_path, error);
    if (!master->config)
        return false;
    logging_configure(master->config->log.level, master->config->log.json);
    notify_init(&master->notifier);

    if (!take_place(master, error))
        return false;
    if (!create_loop(master) || !create_supervision(master))
        return error_set(error, ERROR_UNAVAILABLE, "cannot start: %m");
    if (!open_history(master, error) || !open_admin(master, error))
        return false;
    master_heartbeat_post(master->kit.worker_load, clock_monotonic_ms());
    event_active(master->tick, EV_TIMEOUT, 0);
    return supervisor_start(master->supervisor, error);
}

/* Those that owe completions go before those that are owed them. */
static void release(struct master *master)
{
    master->phase = PHASE_STOPPED;
    if (master->publisher)
        publisher_close(master->publisher);
    master->publisher = NULL;
    orders_free(master->orders);
    bool is_config_ours = reload_free(master->reload);
    if (master->admin)
        admin_free(master->admin);
    supervisor_free(master->supervisor);
    worker_load_destroy(master->kit.worker_load);
    listeners_close(&master->listeners);

    struct event *events[] = {master->signals, master->tick, master->drain_step};
    for (size_t i = 0; i < COUNT_OF(events); i++)
        if (events[i])
            event_free(events[i]);
    if (master->signal_fd >= 0)
        close(master->signal_fd);
    if (master->base)
        event_base_free(master->base);
    if (is_config_ours)
        config_free(master->config);
}

int master_run(const char *config_path)
{
    struct master master = {.signal_fd = -1};
    struct error error;
    if (!start(&master, config_path, &error)) {
        logging_error("%s", error.message);
        master.exit_status = EXIT_FAILURE;
    } else if (event_base_dispatch(master.base) != 0) {
        logging_error("the event loop failed: %m");
        master.exit_status = EXIT_FAILURE;
    }
    release(&master);
    if (master.exit_status == EXIT_SUCCESS)
        logging_info("stopped");
    return master.exit_status;
}
