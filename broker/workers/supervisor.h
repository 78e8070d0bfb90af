/* Keeps a worker running for each of the configured `workers`. It replaces workers that die or
 * hang, with a growing delay if they keep dying. It also passes each message from a worker to the
 * module that handles it. Workers that an earlier master started are supervised too, but are not
 * replaced. */
#pragma once

#include "broker/publish/publisher.h"
#include "broker/workers/commands.h"

struct supervisor;

enum worker_change {
    WORKER_STARTED, /* START has been sent; the owner must send CONFIG */
    WORKER_ADOPTED, /* an earlier master started it */
    WORKER_READY,   /* it has read the log and is accepting connections */
    WORKER_EXITED,  /* it exited with status 0 or by SIGKILL, and its slot is empty */
    WORKER_FAILED,  /* it crashed or exited with an error, and its slot is empty */
};

typedef void worker_changed(void *context, struct worker_process *worker,
                            enum worker_change change);

/* Handles a COMMAND, ASK or PRESENCE message, and returns false if it is malformed. */
typedef bool worker_sent_command(void *context, const struct worker_process *worker, uint8_t type,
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

/* Starts `count` workers in the lowest empty slots, and attaches the old workers, if any. */
bool supervisor_start(struct supervisor *supervisor, size_t count, struct error *error);
/* True if all of this master's own workers are accepting connections. */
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

/* The rest is for upgrades. */

/* Which of the workers' requests wait. They are saved with the channels. */
enum held_requests {
    HELD_NONE,
    HELD_ASKS,
    HELD_ALL,
};

void supervisor_hold_requests(struct supervisor *supervisor, enum held_requests held);
/* See base/os/handover.h. Restore before supervisor_start. */
void supervisor_save(const struct supervisor *supervisor, struct buffer *out);
bool supervisor_restore(struct supervisor *supervisor, struct binary_reader *in);
/* Makes the old workers stop accepting, and gives them the configuration in `bundle`. */
void supervisor_retire_old_workers(struct supervisor *supervisor, struct text bundle);
