/* Keeps a worker in every seat: replaces those that die or hang, more slowly if they keep dying. */
#pragma once

#include "broker/workers/spawn.h"

struct supervisor;

struct supervisor_hooks {
    void *context;
    /* START is on its way: send the rest of what a worker needs. */
    void (*started)(void *context, struct child *child);
    /* Any message but READY. False if it is malformed. */
    bool (*message)(void *context, struct child *child, uint8_t type, struct text body);
    /* Every seat has a worker that accepts. Comes once. */
    void (*all_ready)(void *context);
    /* The worker has been reaped and its seat is empty. `failed`: it exited with an error. */
    void (*ended)(void *context, struct child *child, bool failed);
};

/* Starts nothing yet. Borrows the kit, which must be complete by supervisor_start. NULL, with errno
 * set, on failure. */
struct supervisor *supervisor_new(struct event_base *base, const struct child_kit *kit,
                                  const struct supervisor_hooks *hooks);
/* Kills and reaps any worker that is left. Harmless for NULL. */
void supervisor_free(struct supervisor *supervisor);

bool supervisor_start(struct supervisor *supervisor, struct error *error);

size_t supervisor_worker_slots(const struct supervisor *supervisor);
/* NULL while the seat is empty. */
struct child *supervisor_child(const struct supervisor *supervisor, size_t worker_slot);
bool supervisor_is_empty(const struct supervisor *supervisor);

/* Call on SIGCHLD. */
void supervisor_reap(struct supervisor *supervisor);

/* Call every `interval_ms`. Kills a worker that has stood still for `timeout_ms` of such calls, so
 * time during which the master itself stood still counts against nobody. */
void supervisor_inspect(struct supervisor *supervisor, uint64_t interval_ms, uint64_t timeout_ms);

/* Logs "worker PID `cause`", and kills it. */
void supervisor_kill(struct supervisor *supervisor, const struct child *child, const char *cause);

/* Tells every worker to drain, and replaces none from now on. */
void supervisor_drain(struct supervisor *supervisor);
