/* The only writer of the topic index (shm/topics/shared_state.h). It knows keys, values and
 * postings, not topics. Call it from the master's loop. It writes files only on its own threads.
 *
 * Changes are visible to readers at once, and are durable after the next save. The owner must be
 * able to repeat the changes since the last save, which it does from the log. */
#pragma once

#include "base/util/error.h"
#include "broker/topics/merge.h"

struct event_base;
struct index_writer;

/* All are called on the loop, except `sync`. */
struct index_owner {
    void *context;
    /* Background work has finished. Call index_writer_step soon. */
    void (*wake)(void *context);

    /* A save starts: append the owner's state of this instant. False if it cannot now. */
    bool (*begin_save)(void *context, struct buffer *state);
    /* On a thread: make durable whatever that state refers to. Returns 0 or an errno value. */
    int (*sync)(void *context);
    /* Follows each begin_save that returned true, with 0 or an errno value. */
    void (*end_save)(void *context, int errnum);

    /* Returns the filter for one merge, or NULL if out of memory. */
    struct merge_filter *(*begin_merge)(void *context, bool has_oldest);
    /* Called before readers see the merge's result. */
    void (*end_merge)(void *context, struct merge_filter *filter, bool succeeded);
    /* A merge has found a damaged run. */
    void (*damaged)(void *context);
};

/* Opens an empty index. A memtable is written to a run when it reaches `memtable_bytes`. Borrows
 * `folder`. */
struct index_writer *index_writer_new(struct event_base *base, int folder, size_t memtable_bytes,
                                      const struct index_owner *owner, struct error *error);
/* Cancels merges and waits for the threads, but does not save. */
void index_writer_free(struct index_writer *writer);

/* Call one of these before any change or read. Both block.
 *
 * index_writer_load opens what the last save stored, and gives the owner's state. It returns 0,
 * ENOENT if nothing was saved, EBADMSG for damage, or another errno value. index_writer_clear
 * removes the files, and may follow a load. */
int index_writer_load(struct index_writer *writer, struct buffer *state);
void index_writer_clear(struct index_writer *writer);
/* For this long, a merge starts only if there are many runs. */
void index_writer_delay_merges(struct index_writer *writer, uint64_t delay_ms);

int index_writer_descriptor(const struct index_writer *writer);
/* The owner writes `summary`, and nothing else. */
struct index_shared *index_writer_shared(struct index_writer *writer);
/* While this is set, only the master's reader gets answers. */
void index_writer_set_rebuilding(struct index_writer *writer, bool is_rebuilding);

/* An empty value removes the key's value. Postings must not decrease from call to call. These
 * return false only if the memtable reaches MEMTABLE_BYTES; see index_writer_backlog. */
bool index_writer_set(struct index_writer *writer, const struct index_key *key, struct text value);
bool index_writer_add_posting(struct index_writer *writer, const struct index_key *key,
                              uint64_t posting);
/* Starts a new memtable if the active one is full and the other is free. Call it often, but not
 * between two postings of one position. */
void index_writer_make_room(struct index_writer *writer);

/* By how many bytes the active memtable is over its size, because the disk is slow or failing. The
 * owner must hold back changes as this grows. */
size_t index_writer_backlog(const struct index_writer *writer);
/* The errno value of the last attempt to write a memtable to disk; 0 if it worked. */
int index_writer_flush_error(const struct index_writer *writer);
/* True if a save would store a change or free a file. */
bool index_writer_is_dirty(const struct index_writer *writer);

void index_writer_request_save(struct index_writer *writer);
/* Starts the work that is due: a requested save, a merge, or a second try after a failure. Call it
 * after `wake` and about once a second, where the owner's state is consistent. */
void index_writer_step(struct index_writer *writer);

/* For start-up, when the loop is not running: blocks until a new memtable can be started, unless
 * the disk fails. Starts no save. */
void index_writer_catch_up(struct index_writer *writer);
/* Cancels merges, saves, and blocks until that is done. Returns 0 or an errno value. */
int index_writer_save_now(struct index_writer *writer);
