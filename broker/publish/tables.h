/* Everything that the master keeps in memory about the log's content: topics, idempotency keys,
 * finish timers and revocations. The tables are updated through the writer's struct log_observer,
 * so recovery at start-up and live publishing fill them in the same way. */
#pragma once

#include "broker/log/writer.h"
#include "broker/publish/finish_timers.h"
#include "broker/publish/idempotency_keys.h"
#include "broker/publish/revocations.h"

struct publish_tables {
    struct topic_table topics;
    struct idempotency_keys keys;
    struct finish_timers finish_timers;
    struct revocations revocations;
    struct state_file state_file;
    struct event *sweep;
};

/* Loads the state file and recovers the log. *tables must be zeroed, except for the fields
 * `expired`, `context` and `grace_ms` of its finish timers. Call publish_tables_close even after a
 * failure. */
bool publish_tables_open(struct publish_tables *tables, struct event_base *base,
                         struct log_writer *writer, struct job_thread *delete_thread,
                         struct error *error);
/* Wait for the delete thread's jobs first. */
void publish_tables_close(struct publish_tables *tables);

/* Like revocations_add. A new revocation is also added to the state file, which the caller must
 * then save. */
enum revocation_result publish_tables_add_revocation(struct publish_tables *tables,
                                                     struct revocation *revocation);
