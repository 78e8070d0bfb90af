/* A thread that runs blocking calls on behalf of an event loop, and reports each result back on the
 * loop. Jobs run one at a time, in the order in which they were submitted. Call these functions
 * from the loop's thread only. */
#pragma once

#include "base/util/list.h"

#include <stdint.h>

struct event_base;
struct job_thread;

/* Embed this in the struct that holds the job's input and output. The loop must not touch that data
 * between job_thread_submit and `done`. */
struct job {
    /* Runs on the thread. */
    void (*run)(struct job *job);
    /* Runs later, on the loop, as a disk task. It may free the job, and also the thread if no other
     * job is pending.
     */
    void (*done)(struct job *job);
    /* Runs on the thread, instead of `done`, after job_thread_abandon. May be NULL. */
    void (*discard)(struct job *job);
    struct list link;
};

/* Returns NULL, with errno set, on failure. The thread inherits the caller's signal mask. */
struct job_thread *job_thread_new(struct event_base *base);
/* Calls job_thread_wait, and then ends the thread. Does nothing for NULL. */
void job_thread_free(struct job_thread *thread);
/* Like job_thread_free, but never blocks, so it is safe when a job hangs. No `done` is called after
 * this. If the running job ever returns, the thread discards the pending jobs and frees itself. */
void job_thread_abandon(struct job_thread *thread);

void job_thread_submit(struct job_thread *thread, struct job *job);
/* For how long the present job has been running; 0 if there is none. */
uint64_t job_thread_busy_ms(struct job_thread *thread);
/* Blocks until `done` has been called for every job, including jobs that a `done` submits. */
void job_thread_wait(struct job_thread *thread);
/* Blocks until a pending job has returned from `run`, but does not call its `done`. Returns false
 * if the timeout passes first. */
bool job_thread_wait_for_result(struct job_thread *thread, uint64_t timeout_ms);
