/* What the master keeps about the log's content: the topic table, and the revocations with the
 * state file that stores them. */
#pragma once

#include "broker/log/state_file.h"
#include "broker/publish/revocation_record.h"
#include "broker/topics/topic_table.h"

struct publish_tables {
    struct topic_table *topics;
    struct revocations revocations;
    struct revocation_cursor next_to_write; /* while the state file is being compacted */
    struct state_file state_file;
    /* The finish timers that history format 1 kept in the state file, as encoded records. They stay
     * in that file until the topic index has stored them. */
    struct buffer old_timers;
    struct event *sweep;
};

/* Loads the state file, opens the topic table and recovers the log. *tables must be zeroed. Call
 * publish_tables_close even after a failure. */
bool publish_tables_open(struct publish_tables *tables, struct event_base *base,
                         struct log_writer *writer, const struct config *config,
                         struct job_thread *delete_thread, struct error *error);
/* Wait for the delete thread's jobs first. */
void publish_tables_close(struct publish_tables *tables);

/* Like revocations_add. A new revocation is also added to the state file, which the caller must
 * then save. */
enum revocation_result publish_tables_add_revocation(struct publish_tables *tables,
                                                     struct revocation *revocation);
