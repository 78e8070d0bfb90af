/* Keeps a worker running in every worker slot. It replaces workers that die or hang, with a growing
 * delay if they keep dying. It also passes each message from a worker to the module that handles
 * it. */
#pragma once

#include "broker/publish/publisher.h"
#include "broker/workers/commands.h"

struct supervisor;

enum worker_change {
    WORKER_STARTED, /* START has been sent; the owner must send CONFIG */
    WORKER_READY,   /* it has read the log and is accepting connections */
    WORKER_EXITED,  /* it exited with status 0 or by SIGKILL, and its slot is empty */
    WORKER_FAILED,  /* it crashed or exited with an error, and its slot is empty */
};

typedef void worker_changed(void *context, struct worker_process *worker,
                            enum worker_change change);

/* Handles a COMMAND message, and returns false if it is malformed. */
typedef bool worker_sent_command(void *context, const struct worker_process *worker,
                                 struct text body);

/* Borrows all of its arguments, and starts no worker yet. Returns NULL, with errno set, on failure.
 */
struct supervisor *supervisor_new(struct event_base *base, struct worker_list *workers,
                                  const struct spawn_arguments *spawn_arguments,
                                  struct worker_commands *commands, struct publisher *publisher,
                                  worker_changed *changed, worker_sent_command *sent_command,
                                  void *context);
/* Kills and reaps any worker that is left. Does nothing for NULL. */
void supervisor_free(struct supervisor *supervisor);

/* Starts a worker in every slot. */
bool supervisor_start(struct supervisor *supervisor, struct error *error);
/* True if every slot has a worker that is accepting connections. */
bool supervisor_all_ready(const struct supervisor *supervisor);

/* Call this on SIGCHLD. */
void supervisor_reap(struct supervisor *supervisor);

/* Call this every `interval_ms`. It kills a worker that has made no progress for `timeout_ms`. Time
 * is counted by adding up the intervals, so a pause of the master itself does not count against the
 * workers. */
void supervisor_check_progress(struct supervisor *supervisor, uint64_t interval_ms,
                               uint64_t timeout_ms);

/* Tells every worker to end its streams and exit. No worker is replaced from now on. */
void supervisor_drain(struct supervisor *supervisor);
