/* Answers that may take long to work out. The jobs take turns, one short slice for each turn of the
 * master's loop, so a long listing delays neither publishing nor a short job. */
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

/* The first member of each kind of job. */
struct job {
    struct admin *admin;
    /* True once `answer` is complete. Between calls, workers may come and go. */
    bool (*step)(struct job *job, struct slice slice);
    void (*release)(struct job *job); /* frees what the kind holds; or NULL */
    /* For a command: the reply's members, each after a comma. `failed` if memory ran out. */
    struct buffer answer;

    struct list node;
    void (*finished)(void *owner, struct job *job);
    void *owner;
};

/* A zeroed job of `size` bytes; or NULL, with a problem. */
void *job_new(struct admin *admin, size_t size, struct error *error);
/* Cancels it if it is still running. */
void job_free(struct job *job);

/* `finished` is called from the loop. The job stays the caller's. */
void job_start(struct job *job, void (*finished)(void *owner, struct job *job), void *owner);

struct jobs *jobs_new(struct event_base *base);
void jobs_free(struct jobs *jobs);
