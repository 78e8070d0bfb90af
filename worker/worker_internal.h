/* The state of the worker process, and the steps of its life. worker.c implements the steps, and
 * master_messages.c takes them when the master says so. */
#pragma once

#include "shm/ipc/messages.h"
#include "worker/context.h"
#include "worker/history/log_tail.h"

enum worker_phase {
    AWAITING_START,
    AWAITING_CONFIG,
    READING_LOG, /* it passes what was published since it opened the log */
    SERVING,
    STOPPED,
};

struct worker_runtime {
    struct worker worker;
    enum worker_phase phase;
    bool failed; /* the exit status will be 1 */
    bool has_all_revocations;
    struct message_start start;
    /* The configuration in use has its listeners in one of these, and the next one in the other. */
    struct config_listener listeners[2][CONFIG_MAX_LISTENERS];
    struct log_reader *log;
    struct topic_reader *topics;
    uint64_t readers_refreshed_ms;
    enum log_tail_progress log_tail_progress;
    struct event *wake, *tick, *retry, *drain_deadline;
    struct loop_heartbeat loop_heartbeat;
    uint64_t tick_due_us;
};

/* Opens the descriptors in process->start, and starts the worker's modules. */
void worker_start(struct worker_runtime *process);

/* Applies the configuration in `bundle`. On failure nothing has changed. */
bool worker_configure(struct worker_runtime *process, struct text bundle, struct error *error);

/* Ends every stream, and exits once all connections have closed or drain_timeout has passed. */
void worker_drain(struct worker_runtime *process);

/* Logs "cannot DOING: CAUSE", and exits with a failure at the end of this turn of the loop. */
void worker_fail(struct worker_runtime *process, const char *doing, const char *cause);
