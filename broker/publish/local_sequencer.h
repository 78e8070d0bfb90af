/* Puts operations in order on a single node: applies the publish rules, appends their records to
 * the log, and answers once those are committed. */
#pragma once

#include "broker/rules/rules.h"

void local_sequencer_submit(struct pending_state *state, struct group_commit *group,
                            const struct operation *operation, struct completion completion);

/* Forgets the pending changes that have been committed or rolled back. */
void local_sequencer_settle(struct pending_state *state, const struct group_commit *group);
