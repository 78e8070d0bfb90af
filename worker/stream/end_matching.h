/* Ends the streams that match a filter, for `close`, `revoke`, the audit's repairs and shutdown.
 *
 * A command with few matches finishes at once. Any other is queued, and continues a slice at a time
 * in later turns of the loop. While a revocation is queued, its subject is sent no events. */
#pragma once

#include "base/os/completion.h"
#include "worker/stream/stream.h"

/* If the worker has not run for this long, the master may have stopped waiting for its answer to a
 * command such as a revocation, and gone on to publish more events. */
#define COMMAND_STALE_MS (MESSAGE_TIMEOUT_MS / 2)

/* The work that one turn may do. Looking at a stream costs 1. */
#define END_WORK_PER_TURN 8192

/* Ends the matching streams that are open now. `sent_ms` is the monotonic time at which the master
 * sent the command. The outcome counts the streams that began to end. REASON_LEAKED aborts and
 * releases a stream in any state.
 *
 * A stream is first sent one batch of the events that are waiting for it, so that its end does not
 * overtake them. That is left out once the command is stale, and in the later slices of a
 * revocation, because the batch could then hold events that were published after the command. */
void streams_end_matching(struct worker *worker, const struct stream_filter *filter,
                          enum end_reason reason, uint64_t sent_ms, struct completion completion);

/* Continues the queued commands, oldest first. Call it once in each turn of the loop. */
void streams_continue_ending(struct worker *worker);

/* For a worker that is exiting, and has closed its connections. Drops the queued commands without
 * completing them, and reaps every stream. Any that has not ended by now counts as leaked. */
void streams_release_all(struct worker *worker);
