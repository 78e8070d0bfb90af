/* The master's handle on one worker process: how it is started, woken and let go. When to do so is
 * the supervisor's business. */
#pragma once

#include "broker/listen/listeners.h"
#include "shm/ipc/messages.h"
#include "shm/worker_load.h"

struct supervisor;

/* What every worker is given. All of it stays the caller's. */
struct spawn_arguments {
    struct worker_load *worker_load;
    size_t worker_slots;
    const struct listeners *listeners;
    int log_fd, history_fd;
    uint8_t ticket_keys[sizeof((struct message_start){0}.ticket_keys)];
};

struct worker_process {
    struct supervisor *supervisor;
    size_t slot;
    uint64_t serial;
    pid_t pid;
    struct stream_table *stream_table; /* NULL once somebody has taken it over */
    struct channel *channel;           /* NULL once it has broken */
    int wake_fd;
    bool is_ready;     /* it has sent READY */
    bool was_killed;   /* by worker_process_kill */
    size_t references; /* the seat's, and one for each answer that the worker is owed */
};

/* Starts a worker, and sends it START. The child is the context of `handlers`, and is held once.
 * NULL, with errno set, on failure. */
struct worker_process *worker_process_spawn(struct event_base *base,
                                            const struct spawn_arguments *arguments, size_t slot,
                                            uint64_t serial,
                                            const struct channel_handlers *handlers);

/* Tells the worker that the log has changed. */
void worker_process_wake(const struct worker_process *worker);

/* Logs "worker PID `cause`; killing it" and sends SIGKILL. A second call does nothing. */
void worker_process_kill(struct worker_process *worker, const char *cause);

/* The worker sees the end of its channel. Repeat-safe. */
void worker_process_disconnect(struct worker_process *worker);

/* Frees the child with the last hold. */
void worker_process_release(struct worker_process *worker);
