/* The log's writer on the master's loop: group commit, syncing, and coping with a full or failing
 * disk. What is appended in one turn of the loop is committed together, or fails together. */
#pragma once

#include "base/os/completion.h"
#include "base/os/job_thread.h"
#include "broker/log/writer.h"

struct store;

struct store_hooks {
    void *context;
    void (*changed)(void *context);   /* committed or trimmed; comes before the completions */
    void (*settled)(void *context);   /* a batch was committed or failed; comes after them */
    void (*releasing)(void *context); /* as in struct retention_hooks */
};

/* Borrows a recovered writer, and the thread that removes files. NULL, with errno set, on failure.
 */
struct store *store_new(struct event_base *base, struct log_writer *writer, struct disk *janitor,
                        const struct store_hooks *hooks);
/* Call after log_writer_configure, and once at the start. */
void store_configure(struct store *store, const struct config *config);
/* Commits, and calls every completion. Blocks. */
void store_drain(struct store *store);
void store_free(struct store *store);

/* As log_writer_append. A failure fails the batch, and so reaches those who wait for it. */
void store_append(struct store *store, struct record *record, struct text name, struct text data);
/* Answers with the id of `position`, or with `refusal` unless that is NULL, once the position is
 * committed: at once if it is already. If the batch fails, answers with that instead. */
void store_answer(struct store *store, uint64_t position, const struct error *refusal,
                  struct completion completion);

bool store_is_congested(const struct store *store);
bool store_is_idle(const struct store *store);
/* Why writing does not work, or NULL. It clears by itself. */
const struct error *store_error(const struct store *store);
/* For how long a batch has been waiting for the disk; 0 if none is. */
uint64_t store_waited_ms(const struct store *store);
/* For how long the periodic sync, which no publish waits for, has been running; 0 if it is not. */
uint64_t store_syncing_ms(const struct store *store);

/* An id whose epoch is 0 is left out. */
void completion_succeed(struct completion completion, struct event_id id);
