/* The master's handle on one worker process: how it is started, woken and let go. When to do so is
 * the supervisor's business. */
#pragma once

#include "broker/listen/listeners.h"
#include "shm/ipc/messages.h"
#include "shm/worker_load.h"

struct supervisor;

/* What every worker is given. All of it stays the caller's. */
struct child_kit {
    struct worker_load *worker_load;
    size_t worker_slots;
    const struct listeners *listeners;
    int log_fd, history_fd;
    uint8_t ticket_keys[sizeof((struct message_start){0}.ticket_keys)];
};

struct child {
    struct supervisor *supervisor;
    size_t worker_slot;
    uint64_t serial;
    pid_t pid;
    struct stream_table *stream_table; /* NULL once somebody has taken it over */
    struct channel *channel;           /* NULL once it has broken */
    int wake_fd;
    bool is_ready;
    size_t holds; /* the seat's, and one for each answer that the worker is owed */
};

/* Starts a worker, and sends it START. The child is the context of `handlers`, and is held once.
 * NULL, with errno set, on failure. */
struct child *child_spawn(struct event_base *base, const struct child_kit *kit, size_t worker_slot,
                          uint64_t serial, const struct channel_handlers *handlers);

void child_wake(const struct child *child);

/* The worker sees the end of its channel. Repeat-safe. */
void child_hang_up(struct child *child);

/* Frees the child with the last hold. */
void child_release(struct child *child);
