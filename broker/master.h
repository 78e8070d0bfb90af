/* The master process. master.c creates its modules and runs the event loop, master_callbacks.c
 * passes calls between the modules, master_shutdown.c stops them in order, and master_upgrade.c
 * replaces the program. */
#pragma once

#include "base/util/clock_step.h"
#include "broker/master_upgrade.h"
#include "broker/process/systemd_notify.h"
#include "broker/workers/worker_list.h"

/* The master goes through these phases in this order. */
enum master_phase {
    PHASE_STARTING, /* the workers are starting; admin clients wait in the socket's queue */
    PHASE_SERVING,
    PHASE_DRAINING,  /* the workers end their streams; publishing goes on */
    PHASE_LINGERING, /* the workers are gone; accepted admin clients are still served */
    PHASE_FLUSHING,  /* new publishes are refused; pending ones are answered */
    PHASE_STOPPED,
};

struct master {
    enum master_phase phase;
    bool is_stop_delayed; /* SIGTERM has arrived, and liveness.stop_delay has begun */
    int exit_status;
    struct config *config;
    struct listeners listeners;
    struct spawn_arguments spawn_arguments;
    struct worker_list workers;
    struct notifier notifier;
    struct upgrade upgrade;
    uint64_t published_before_upgrade; /* events, since the process started */

    struct event_base *base;
    int signal_fd;
    struct event *signals, *tick, *shutdown_timer;
    uint64_t tick_interval_ms;
    struct clock_step_watch clock_watch;
    uint64_t drain_deadline_ms, linger_deadline_ms;

    struct publisher *publisher;
    struct outgoing *outgoing;
    struct key_sets *key_sets;
    struct authorizer *authorizer;
    struct supervisor *supervisor;
    struct worker_commands *commands;
    struct config_reload *reload;
    struct presence *presence; /* NULL until presence or Mercure's subscriptions need it */
    struct admin *admin;
};

/* Runs a broker until it is told to stop, and returns the exit status. `arguments` is main's argv,
 * with which an upgrade executes the next program. */
int master_run(const struct config_input *input, char **arguments);
