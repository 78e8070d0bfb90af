/* The master's handle on one worker process, with the calls that start, wake and kill it. The
 * supervisor decides when to do so. */
#pragma once

#include "broker/listen/listeners.h"
#include "broker/workers/wake_plan.h"
#include "shm/ipc/messages.h"
#include "shm/worker_load.h"

struct supervisor;

/* What every worker is given at its start. The caller keeps ownership of all of it. */
struct spawn_arguments {
    struct worker_load *worker_load;
    const struct listeners *listeners;
    int log_fd, history_fd, index_fd;
};

struct worker_process {
    struct supervisor *supervisor;
    size_t slot;
    uint64_t serial;
    pid_t pid;
    /* NULL once the admin side has taken it over. */
    struct stream_table *stream_table;
    struct channel *channel; /* NULL once it has broken */
    int wake_fd;
    bool is_old;       /* an earlier master started it, so it is not replaced when it ends */
    bool is_ready;     /* it has sent READY */
    bool was_killed;   /* by worker_process_kill */
    size_t references; /* one for the worker slot, and one for each unanswered publish */
};

/* Starts a worker and sends it START. The new struct has one reference, and is the context that
 * `handlers` are called with. Returns NULL, with errno set, on failure. */
struct worker_process *worker_process_spawn(struct event_base *base,
                                            const struct spawn_arguments *arguments, size_t slot,
                                            uint64_t serial,
                                            const struct channel_handlers *handlers);

/* These carry a worker through an upgrade; see base/os/handover.h. worker_process_restore returns
 * NULL on failure. */
void worker_process_save(struct worker_process *worker, struct buffer *out);
struct worker_process *worker_process_restore(struct event_base *base, struct binary_reader *in,
                                              const struct channel_handlers *handlers);
/* Gives an old worker the shared memory of this master. */
void worker_process_attach(struct worker_process *worker, const struct spawn_arguments *arguments);

/* Sends the queued messages, or else wakes the worker if the plan includes it. */
void worker_process_wake(const struct worker_process *worker, const struct wake_plan *plan);

/* Logs "worker PID `cause`; killing it" and sends SIGKILL. A second call does nothing. */
void worker_process_kill(struct worker_process *worker, const char *cause);

/* Closes the master's end of the channel, which the worker notices. A second call does nothing. */
void worker_process_disconnect(struct worker_process *worker);

/* Drops one reference, and frees the struct if that was the last. */
void worker_process_release(struct worker_process *worker);
