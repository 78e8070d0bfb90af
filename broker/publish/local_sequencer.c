/* The rules see records that are appended but not yet committed, so they also hold within one
 * batch. An answer that depends on such a record waits for its commit, and fails if its batch
 * fails. That is why even refusals go through group_commit_answer. */
#include "broker/publish/local_sequencer.h"

#include "base/util/clock.h"

static void append(void *group, struct new_record *new)
{
    new_record_append(group, new);
}

void local_sequencer_settle(struct pending_state *state, const struct group_commit *group)
{
    /* A roll-back leaves the log idle, so its changes are dropped before their positions are used
     * again. */
    pending_state_settle(state, group_commit_is_idle(group)
                                    ? UINT64_MAX
                                    : log_writer_shared(state->committed.writer)->committed);
}

void local_sequencer_submit(struct pending_state *state, struct group_commit *group,
                            const struct operation *operation, struct completion completion)
{
    local_sequencer_settle(state, group);
    struct sequencer sequencer = {.state = state, .context = group, .append = append};
    struct decision decision;
    rules_apply(&sequencer, operation, clock_wall_us(), &decision);
    rules_report(operation, &decision);
    if (completion.done)
        group_commit_answer(group, decision.position,
                            decision.refusal.code == ERROR_NONE ? NULL : &decision.refusal,
                            completion);
}
