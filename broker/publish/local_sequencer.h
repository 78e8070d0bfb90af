/* Decides what a publication becomes on a single node. It applies the rules for idempotency keys
 * and finished topics, appends the records, and answers once they are committed. In a cluster,
 * broker/cluster/sequencer.lua applies the same rules inside Redis. */
#pragma once

#include "broker/log/group_commit.h"
#include "broker/publish/tables.h"

/* `event` comes from normalize_publication. */
void local_sequencer_publish(const struct publish_tables *tables, struct group_commit *group,
                             const struct publication *publication, struct record *event,
                             struct completion completion);

/* If one of the topics, which are joined by LF, is finished, this fails the completion with
 * topic_finished and returns true. */
bool local_sequencer_refuse_if_finished(const struct publish_tables *tables,
                                        struct group_commit *group, struct text topics,
                                        struct completion completion);
