/* All that the master remembers about the log's content: topics, keys, waits and revocations. It
 * learns of records as the log's observer, in the same way at start-up and afterwards. */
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
    unsigned sweeps;
};

/* Reads the notes, and recovers the log. *ledger is all zeros but for the `expired`, `context` and
 * `grace_ms` of its waits. It needs publish_tables_close even on failure. */
bool publish_tables_open(struct publish_tables *tables, struct event_base *base,
                         struct log_writer *writer, struct job_thread *delete_thread,
                         struct error *error);
/* Drain the janitor first. */
void publish_tables_close(struct publish_tables *tables);

/* As revocations_add; a new one is added to the notes, but they are not saved. */
enum revocation_result publish_tables_add_revocation(struct publish_tables *tables,
                                                     const struct revocation *revocation);
