/* Starts the master, runs its event loop, and frees everything at exit. Read `start` for the order
 * of the start-up. Apart from its modules' own events, the loop handles signals and a periodic
 * tick, which checks on the workers and reports to systemd. */
#include "broker/master.h"

#include "admin/admin.h"
#include "base/config/warnings.h"
#include "base/crypto/tls_tickets.h"
#include "base/os/degradation.h"
#include "base/os/disk_task.h"
#include "base/os/loop.h"
#include "base/os/scheduling.h"
#include "base/util/clock.h"
#include "broker/identity/authorizer.h"
#include "broker/identity/key_sets.h"
#include "broker/master_callbacks.h"
#include "broker/master_handover.h"
#include "broker/master_readiness.h"
#include "broker/master_shutdown.h"
#include "broker/outgoing/outgoing.h"
#include "broker/presence/presence.h"
#include "broker/process/config_reload.h"
#include "broker/process/config_validate.h"
#include "broker/process/drop_privileges.h"
#include "broker/process/signals_and_limits.h"
#include "broker/topics/topic_table.h"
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
        min_u64(timeout_ms / TICKS_PER_TIMEOUT, master->notifier.ping_interval_ms);
    return max_u64(SHORTEST_TICK_MS, min_u64(interval_ms, LONGEST_TICK_MS));
}

static void check_clock(struct master *master)
{
    int64_t step_ms = clock_step_check(&master->clock_watch);
    if (step_ms != 0)
        degradation_report(DEGRADED_CLOCK_STEPPED, "%s by %.1f s", step_ms > 0 ? "forward" : "back",
                           (double)llabs(step_ms) / 1000);
}

static bool rotate_ticket_keys(struct master *master)
{
    return tls_tickets_rotate(worker_load_ticket_keys(master->spawn_arguments.worker_load),
                              clock_wall_ms());
}

static void maintain_tls(struct master *master, uint64_t now_ms)
{
    struct error error;
    /* If this fails, the next tick tries again. */
    (void)rotate_ticket_keys(master);
    if (config_validate_expiry(master->config, &error))
        degradation_clear(DEGRADED_CERTIFICATE_EXPIRED);
    else
        degradation_report(DEGRADED_CERTIFICATE_EXPIRED, "%s", error.message);
    if (master->phase == PHASE_SERVING && master->upgrade.step == UPGRADE_IDLE)
        config_reload_watch_certificates(master->reload, now_ms);
}

static void on_tick(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct master *master = context;
    uint64_t now_ms = clock_monotonic_ms();
    master_heartbeat_set(master->spawn_arguments.worker_load, now_ms);
    master_update_readiness(master);
    check_clock(master);
    maintain_tls(master, now_ms);
    degradation_tick();
    authorizer_tick(master->authorizer);
    supervisor_check_progress(master->supervisor, master->tick_interval_ms,
                              master->config->liveness.worker_timeout_ms);
    systemd_notify_watchdog(&master->notifier, now_ms);
    if (master->phase == PHASE_SERVING && systemd_notify_wants_status(&master->notifier, now_ms)) {
        char status[NOTIFY_STATUS_BYTES];
        admin_summary(master->admin, status, sizeof status);
        systemd_notify_status(&master->notifier, status);
    }

    master->tick_interval_ms = tick_interval_ms(master);
    if (!loop_set_timer(master->tick, master->tick_interval_ms))
        shutdown_abort(master, "out of memory");
}

static void reap_children(struct master *master)
{
    outgoing_reap(master->outgoing);
    supervisor_reap(master->supervisor);
}

static void on_signal(evutil_socket_t fd, short what, void *context)
{
    (void)what;
    struct master *master = context;
    struct signalfd_siginfo signal;
    while (read(fd, &signal, sizeof signal) == sizeof signal) {
        if (signal.ssi_signo == SIGCHLD)
            reap_children(master);
        else if (signal.ssi_signo == SIGUSR2)
            upgrade_request(master, NO_COMPLETION);
        else if (signal.ssi_signo == SIGTERM)
            shutdown_begin_after_delay(master);
        else if (signal.ssi_signo != SIGHUP)
            shutdown_begin(master);
        else if (master->phase <= PHASE_SERVING)
            config_reload_request(master->reload, NO_COMPLETION);
    }
}

static void log_from_libevent(int severity, const char *message)
{
    logging_write(severity >= EVENT_LOG_WARN ? LEVEL_WARNING : LEVEL_DEBUG, "libevent: %s",
                  message);
}

/* Does everything that may need root (binding sockets and creating the history folder), and then
 * switches to the configured user. */
static bool bind_and_drop_root(struct master *master, struct error *error)
{
    const struct config *config = master->config;
    struct service_user user;
    if (!service_user_find(config->user, &user, error))
        return false;
    const struct file_owner *owner = user.must_switch ? &user.ids : NULL;
    if (!listeners_open(&master->listeners, config, owner, &master->upgrade.inherited.sockets,
                        error))
        return false;
    if (owner && !folder_create(text_from(config->history.dir), 0700, owner))
        return error_set(error, ERROR_UNAVAILABLE, "history.dir: cannot create %s: %m",
                         config->history.dir);
    return drop_privileges(&user, config->user, error);
}

/* Returns false, with errno set, on failure. */
static bool create_loop(struct master *master)
{
    event_set_log_callback(log_from_libevent);
    struct event_base *base = master->base = event_base_new();
    master->signal_fd = signals_open_fd();
    if (!base || master->signal_fd < 0)
        return false;
    master->signals = event_new(base, master->signal_fd, EV_READ | EV_PERSIST, on_signal, master);
    master->tick = evtimer_new(base, on_tick, master);
    return master->signals && master->tick && event_add(master->signals, NULL) == 0 &&
           shutdown_prepare(master) && upgrade_prepare(master);
}

/* Creates the modules that start, command and reconfigure workers. Returns false, with errno set,
 * on failure. */
static bool create_supervision(struct master *master)
{
    struct spawn_arguments *arguments = &master->spawn_arguments;
    arguments->listeners = &master->listeners;
    arguments->log_fd = publisher_log_descriptor(master->publisher);
    arguments->history_fd = publisher_history_descriptor(master->publisher);
    arguments->index_fd = topic_table_descriptor(publisher_topics(master->publisher));
    master->commands = worker_commands_new(master->base, &master->workers);
    master->supervisor = supervisor_new(master->base, &master->workers, arguments, master->commands,
                                        master->publisher, master_on_worker_changed,
                                        master_on_worker_command, master);
    master->reload = config_reload_new(master->base, &master->config, &master->notifier,
                                       master_apply_config, master);
    return master->commands && master->supervisor && master->reload;
}

/* Creates the outgoing process and the modules that use it. Returns false, with errno set, on
 * failure. */
static bool create_outgoing(struct master *master)
{
    master->outgoing = outgoing_new(master->base, master->config);
    if (!master->outgoing)
        return false;
    master->key_sets =
        key_sets_new(master->base, master->config, master->outgoing, &master->workers,
                     publisher_history_descriptor(master->publisher),
                     (struct callback){master_on_keys_changed, master});
    master->authorizer = authorizer_new(master->config, master->outgoing, &master->workers,
                                        publisher_revocations(master->publisher));
    return master->key_sets && master->authorizer;
}

static bool open_history(struct master *master, struct error *error)
{
    master->publisher = publisher_open(
        master->base, master->config, (struct callback){master_on_log_changed, master},
        (struct callback){master_on_congestion_over, master},
        (struct close_handler){master_on_close_request, master}, error);
    return master->publisher != NULL;
}

static bool open_admin(struct master *master, struct error *error)
{
    const struct listen_socket *listeners = master->listeners.sockets;
    struct admin_sockets sockets = {listeners[LISTENER_ADMIN].fd, listeners[LISTENER_PUBLISH].fd,
                                    listeners[LISTENER_STATUS].fd};
    struct master_api api = master_api_for_admin(master);
    master->admin = admin_new(master->base, master->config, &api, &sockets, error);
    if (master->admin)
        topic_table_observe_records(publisher_topics(master->publisher), master_on_record_committed,
                                    master);
    return master->admin != NULL;
}

static bool start_afresh(struct master *master, struct error *error)
{
    struct spawn_arguments *arguments = &master->spawn_arguments;
    arguments->worker_load = worker_load_create(master->config->workers);
    if (!arguments->worker_load || !rotate_ticket_keys(master))
        return error_set(error, ERROR_UNAVAILABLE, "cannot start: %m");
    return true;
}

/* The old workers are still serving, so publishing goes on without waiting for the new ones. */
static bool take_over(struct master *master, struct error *error)
{
    struct completion command = NO_COMPLETION;
    if (!master_handover_restore(master, &command, error))
        return false;
    master->phase = PHASE_SERVING;
    master->notifier.is_serving = true;
    admin_start(master->admin);
    listeners_log(&master->listeners, master->config);
    upgrade_await_workers(master, command);
    return true;
}

static bool start(struct master *master, const struct config_input *input, struct error *error)
{
    if (!signals_and_limits_prepare())
        return error_set(error, ERROR_UNAVAILABLE, "cannot prepare the process: %m");
    scheduling_use_batch();
    logging_start("master");
    master->config = config_validate_load(input, error);
    if (!master->config)
        return false;
    logging_configure(master->config->log.level, master->config->log.json);
    config_log_warnings(master->config);
    systemd_notify_init(&master->notifier);

    if (!bind_and_drop_root(master, error))
        return false;
    if (!create_loop(master))
        return error_set(error, ERROR_UNAVAILABLE, "cannot start: %m");
    if (!open_history(master, error))
        return false;
    if (!create_outgoing(master) || !create_supervision(master))
        return error_set(error, ERROR_UNAVAILABLE, "cannot start: %m");
    if (!master_start_presence(master, master->config, error) || !open_admin(master, error))
        return false;
    listeners_commit(&master->listeners);
    if (!(upgrade_is_taking_over(&master->upgrade) ? take_over : start_afresh)(master, error))
        return false;
    master_heartbeat_set(master->spawn_arguments.worker_load, clock_monotonic_ms());
    event_active(master->tick, EV_TIMEOUT, 0);
    return supervisor_start(master->supervisor, master->config->workers, error);
}

/* The order matters. The publisher, the worker commands and the reload still call their pending
 * completions when they are freed, and those lead into admin clients and workers. */
static void release(struct master *master)
{
    master->phase = PHASE_STOPPED;
    master->notifier.is_serving = false;
    shutdown_stop_outgoing(master);
    if (master->publisher)
        publisher_close(master->publisher);
    master->publisher = NULL;
    worker_commands_free(master->commands);
    upgrade_stop(&master->upgrade);
    bool can_free_config = config_reload_free(master->reload);
    if (master->admin)
        admin_free(master->admin);
    supervisor_free(master->supervisor);
    worker_load_destroy(master->spawn_arguments.worker_load);
    upgrade_restart_if_due(master);
    listeners_close(&master->listeners);

    struct event *events[] = {master->signals, master->tick, master->shutdown_timer};
    for (size_t i = 0; i < COUNT_OF(events); i++)
        if (events[i])
            event_free(events[i]);
    if (master->signal_fd >= 0)
        close(master->signal_fd);
    if (master->base)
        event_base_free(master->base);
    if (can_free_config)
        config_free(master->config);
}

int master_run(const struct config_input *input, char **arguments)
{
    struct master master = {.signal_fd = -1};
    struct error error;
    upgrade_init(&master.upgrade, arguments);
    if (!start(&master, input, &error)) {
        logging_error("%s", error.message);
        upgrade_abandon_start(&master, &error);
        master.exit_status = EXIT_FAILURE;
    } else if (!disk_task_run_loop(master.base)) {
        logging_error("the event loop failed: %m");
        master.exit_status = EXIT_FAILURE;
    } else {
        upgrade_hand_over_if_due(&master);
    }
    release(&master);
    if (master.exit_status == EXIT_SUCCESS)
        logging_info("stopped");
    return master.exit_status;
}
