/* A job builds an answer that may take long, such as a listing, in short slices of time. Jobs take
 * turns, and together get one slice for each turn of the master's event loop. A long listing
 * therefore delays neither publishing nor a short job. */
#pragma once

#include "base/util/buffer.h"
#include "base/util/clock.h"
#include "base/util/error.h"
#include "base/util/list.h"

#define SLICE_US 1000

struct admin;
struct event_base;
struct jobs;

struct slice {
    uint64_t end_us;
};

static inline struct slice slice_begin(void)
{
    return (struct slice){clock_monotonic_us() + SLICE_US};
}

static inline bool slice_is_over(struct slice slice)
{
    return clock_monotonic_us() >= slice.end_us;
}

/* Each kind of job is a struct whose first member is this one. */
struct sliced_job {
    struct admin *admin;
    /* Works until the slice is over. Returns true once `answer` is complete. Workers may start and
     * end between calls. */
    bool (*step)(struct sliced_job *job, struct slice slice);
    void (*release)(struct sliced_job *job); /* frees what this kind of job owns; may be NULL */
    /* For a command, the members of the reply, each preceded by a comma. Its `failed` flag is set
     * if memory ran out. */
    struct buffer answer;
    const struct error *error; /* `step` sets this if the command fails; it must outlive the job */

    struct list node;
    void (*finished)(void *owner, struct sliced_job *job);
    void *owner;
};

/* Allocates a zeroed job of `size` bytes. On failure, returns NULL and sets `error`. */
void *job_new(struct admin *admin, size_t size, struct error *error);
/* Frees the job, and cancels it if it is still running. */
void job_free(struct sliced_job *job);

/* Queues the job. `finished` is called later, from the event loop. The caller still owns the job
 * and must free it. */
void job_start(struct sliced_job *job, void (*finished)(void *owner, struct sliced_job *job),
               void *owner);

struct jobs *jobs_new(struct event_base *base);
void jobs_free(struct jobs *jobs);
