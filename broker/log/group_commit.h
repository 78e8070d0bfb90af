/* Runs the log writer on the master's event loop. All records that are appended during one turn of
 * the loop form a batch, which is committed together or fails together. This module also syncs the
 * files, starts eviction, and refuses writes while the disk is full or failing. */
#pragma once

#include "base/os/callback.h"
#include "base/os/completion.h"
#include "broker/log/state_file.h"
#include "broker/log/writer.h"

struct event;
struct group_commit;

/* Borrows all of its arguments; the writer must have been recovered. Returns NULL, with errno set,
 * on failure.
 *
 * `log_changed` is called after records are committed or evicted, and before a batch's completions.
 * `batch_done` is called whenever a batch has been committed or has failed. */
struct group_commit *group_commit_new(struct event_base *base, struct log_writer *writer,
                                      struct job_thread *delete_thread,
                                      struct state_file *state_file, struct callback log_changed,
                                      struct callback batch_done);
/* Call this once at the start, and after each log_writer_configure. */
void group_commit_configure(struct group_commit *group, const struct config *config);
/* Commits everything that was appended, and calls every completion. Blocks. */
void group_commit_flush(struct group_commit *group);
void group_commit_free(struct group_commit *group);

/* Like log_writer_append, but an error fails the whole batch, and so is reported through the
 * completions of group_commit_answer. */
void group_commit_append(struct group_commit *group, struct record *record, struct text name,
                         struct text data);
/* Appends the broker.end event for the one topic in record->topics. */
void group_commit_append_end(struct group_commit *group, struct record *record, bool abandoned);
/* Calls the completion once `position` is committed, which may be at once. The outcome is `refusal`
 * if that is not NULL, and otherwise the id of the position. If the batch fails, the outcome is the
 * batch's error instead. */
void group_commit_answer(struct group_commit *group, uint64_t position, const struct error *refusal,
                         struct completion completion);

/* True while so much is uncommitted that callers should stop taking new publishes. */
bool group_commit_is_congested(const struct group_commit *group);
/* True if everything is committed and no completion is pending. */
bool group_commit_is_idle(const struct group_commit *group);
/* Returns why the log cannot be written to, or NULL. The error clears when the disk works again. */
const struct error *group_commit_error(const struct group_commit *group);
/* How long the current batch has been waiting for the disk, or 0 if none is waiting. */
uint64_t group_commit_batch_sync_ms(const struct group_commit *group);
/* How long the periodic fsync has been running, or 0 if it is not. No publish waits for it. */
uint64_t group_commit_periodic_sync_ms(const struct group_commit *group);

/* Reports success with an event id. If the id's epoch is 0, the outcome has no id. */
void completion_succeed(struct completion completion, struct event_id id);
