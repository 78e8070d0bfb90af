/* The event log's one writer. It has no event loop and no thread: it writes to the page cache, and
 * hands its owner the work that may wait on the disk, as lists of files to sync or remove.
 *
 * Records are appended to a batch, written, and then committed, which shows them to readers. While
 * one batch is written but not committed, the next may be appended to. Functions that return an
 * int give 0 or an errno value; after any failure, roll back. */
#pragma once

#include "base/config/config.h"
#include "shm/log/record.h"
#include "shm/log/shared_state.h"

struct log_writer;

/* Each record is added; then withdrawn, or else committed and in the end evicted. Opening tells of
 * the records that it finds in the same way. Any of these may be NULL. */
struct log_observer {
    void *context;
    bool (*added)(void *context, const struct record *record); /* false: out of memory */
    void (*withdrawn)(void *context, const struct record *record);
    void (*committed)(void *context, const struct record *record);
    void (*evicted)(void *context, const struct record *record);
};

/* Creates and locks history.dir and checks its format, changing nothing in it. Borrows the config
 * until the next log_writer_configure. */
struct log_writer *log_writer_open(const struct config *config, struct error *error);
/* Comes once, before any other use but that of the descriptors. Blocks. */
bool log_writer_recover(struct log_writer *writer, const struct log_observer *observer,
                        struct error *error);
void log_writer_configure(struct log_writer *writer, const struct config *config);
/* Syncs what is committed, and marks the log as closed in good order. Blocks. */
int log_writer_finish(struct log_writer *writer);
/* Without log_writer_finish, this leaves what the death of the process would. */
void log_writer_close(struct log_writer *writer);

/* The descriptors for log_reader_open. The folder's does not hold the lock. */
int log_writer_descriptor(const struct log_writer *writer);
int log_writer_folder(const struct log_writer *writer);
const struct log_shared *log_writer_shared(const struct log_writer *writer);
/* Tells readers that all that the cluster had at this monotonic time is committed. */
void log_writer_note_complete(struct log_writer *writer, uint64_t at_ms);

/* Takes the kind, time, topics and options from *record, and fills in its sequence. An id whose
 * epoch is 0 is filled in too. `name` and `data` make the wire form of an event or an end. */
int log_writer_append(struct log_writer *writer, struct record *record, struct text name,
                      struct text data);
/* Of the batch that is being appended to. */
size_t log_writer_batch_bytes(const struct log_writer *writer);
/* The id of a position that is committed, or was appended with no id of its own. */
struct event_id log_writer_id(const struct log_writer *writer, uint64_t position);

int log_writer_write(struct log_writer *writer);
int log_writer_commit(struct log_writer *writer);
/* Withdraws all that is not committed. */
void log_writer_roll_back(struct log_writer *writer);

/* Evicts up to about `budget` records that are too old or too many. True if anything changed. */
bool log_writer_evict(struct log_writer *writer, uint64_t now_us, size_t budget);
/* The wall time at which trimming next has work; UINT64_MAX for never. */
uint64_t log_writer_eviction_due_us(const struct log_writer *writer);
/* How long an event on this topic is kept. */
uint64_t log_writer_max_age_ms(const struct log_writer *writer, struct text topic);

/* These append names for log_files_sync and log_files_delete. */
void log_writer_take_unsynced(struct log_writer *writer, bool with_head, struct buffer *names);
void log_writer_take_files_to_delete(struct log_writer *writer, struct buffer *names);

/* Grows with each change that a new LOG_CHECKPOINT_FILE would hold and a crash could lose. */
uint64_t log_writer_checkpoint_version(const struct log_writer *writer);
void log_writer_checkpoint(const struct log_writer *writer, struct buffer *content);

struct log_usage {
    uint64_t events, bytes;
    uint64_t events_ever; /* recovered or committed since the log was opened */
    uint64_t oldest_us;   /* wall time; 0 if the log is empty */
};

struct log_usage log_writer_usage(const struct log_writer *writer);
