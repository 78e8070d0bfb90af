/* Runs jobs from a round-robin queue, driven by one timer. */
#include "admin/streams/sliced_jobs.h"

#include "admin/context.h"
#include "base/os/loop.h"

#include <assert.h>
#include <event2/event.h>
#include <stdlib.h>

struct jobs {
    struct list queue;
    struct event *timer;
};

/* This uses a zero timer, because event_active would run the next slice without polling the sockets
 * first. */
static void schedule(struct jobs *jobs)
{
    if (!list_is_empty(&jobs->queue) && !loop_set_timer(jobs->timer, 0))
        logging_error("admin: cannot schedule an answer: out of memory");
}

static void on_turn(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct jobs *jobs = context;
    struct slice slice = slice_begin();
    for (struct list *node; (node = list_take(&jobs->queue));) {
        struct sliced_job *job = container_of(node, struct sliced_job, node);
        if (job->step(job, slice) || job->answer.failed)
            job->finished(job->owner, job);
        else
            list_append(&jobs->queue, node);
        if (slice_is_over(slice))
            break;
    }
    schedule(jobs);
}

void *job_new(struct admin *admin, size_t size, struct error *error)
{
    struct sliced_job *job = calloc(1, size);
    if (!job) {
        error_set(error, ERROR_UNAVAILABLE, "the broker is out of memory");
        return NULL;
    }
    job->admin = admin;
    list_init(&job->node);
    return job;
}

void job_free(struct sliced_job *job)
{
    if (!job)
        return;
    list_remove(&job->node);
    if (job->release)
        job->release(job);
    buffer_free(&job->answer);
    free(job);
}

void job_start(struct sliced_job *job, void (*finished)(void *owner, struct sliced_job *job),
               void *owner)
{
    job->finished = finished;
    job->owner = owner;
    list_append(&job->admin->jobs->queue, &job->node);
    schedule(job->admin->jobs);
}

struct jobs *jobs_new(struct event_base *base)
{
    struct jobs *jobs = calloc(1, sizeof *jobs);
    if (!jobs)
        return NULL;
    list_init(&jobs->queue);
    jobs->timer = evtimer_new(base, on_turn, jobs);
    if (!jobs->timer) {
        free(jobs);
        return NULL;
    }
    return jobs;
}

void jobs_free(struct jobs *jobs)
{
    if (!jobs)
        return;
    assert(list_is_empty(&jobs->queue));
    event_free(jobs->timer);
    free(jobs);
}
