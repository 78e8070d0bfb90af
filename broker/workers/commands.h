/* Sends commands to the workers and collects their answers. The commands are "end these streams"
 * and "use this configuration".
 *
 * A command completes when every worker has answered or died, or after MESSAGE_TIMEOUT_MS. A worker
 * that was stopped meanwhile still finds the command in its channel when it runs again, ahead of
 * any later command. With NO_COMPLETION, a command is sent but not tracked. */
#pragma once

#include "base/os/completion.h"
#include "broker/workers/worker_list.h"

struct worker_commands;

/* Borrows the list. Returns NULL if out of memory. */
struct worker_commands *worker_commands_new(struct event_base *base,
                                            const struct worker_list *workers);
/* Completes the commands that are still pending. Does nothing for NULL. */
void worker_commands_free(struct worker_commands *commands);

/* If the filter selects one stream by its handle, `serial` identifies that stream's worker. The
 * outcome counts the ended streams. For a worker that does not answer in time, they are counted
 * from its stream table. */
void worker_commands_end_streams(struct worker_commands *commands, uint64_t serial,
                                 const struct stream_filter *filter, enum end_reason reason,
                                 struct completion completion);
/* Tells the workers to refuse the subject's tokens and end its streams. The revocation must be in
 * the master's table already. */
void worker_commands_revoke(struct worker_commands *commands, const struct revocation *revocation,
                            struct completion completion);
/* Starts copying the master's table to the new or adopted worker in this slot. */
void worker_commands_send_revocations(struct worker_commands *commands, size_t slot,
                                      struct revocations *revocations);
/* A worker that cannot apply the configuration is killed, and so replaced. */
void worker_commands_configure(struct worker_commands *commands, struct text bundle,
                               struct completion completion);

/* Tells an old worker to stop accepting, and to use this configuration until it exits. */
void worker_commands_retire(struct worker_commands *commands, struct worker_process *worker,
                            struct text bundle);

/* Handles a DONE message, and returns false if it is malformed. */
bool worker_commands_handle_done(struct worker_commands *commands, struct worker_process *worker,
                                 struct text body);
/* Stops waiting for answers from the worker in this slot, because it has died. */
void worker_commands_stop_awaiting(struct worker_commands *commands, size_t slot);
