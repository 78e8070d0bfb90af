/* Jobs move from the `queued` list to the `finished` list under one mutex. After each job, the
 * thread writes to an eventfd to wake the loop. */
#include "base/os/job_thread.h"

#include "base/os/disk_task.h"
#include "base/util/clock.h"

#include <errno.h>
#include <event2/event.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum thread_state {
    THREAD_RUNNING,
    THREAD_STOPPING,  /* the loop joins the thread and frees the struct */
    THREAD_ABANDONED, /* the thread frees the struct itself */
};

struct job_thread {
    pthread_t id;
    int wake_fd;

    /* The mutex guards the two lists, the state and `job_started_ms`. */
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    struct list queued, finished;
    enum thread_state state;
    uint64_t job_started_ms; /* monotonic; 0 while no job runs */

    /* Only the loop uses these. */
    size_t pending; /* jobs whose `done` has not been called yet */
    struct event *wake;
    struct disk_task report;
};

static void release(struct job_thread *thread)
{
    if (thread->wake)
        event_free(thread->wake);
    if (thread->wake_fd >= 0)
        close(thread->wake_fd);
    free(thread);
}

static void discard_all(struct list *jobs)
{
    for (struct list *link; (link = list_take(jobs));) {
        struct job *job = container_of(link, struct job, link);
        if (job->discard)
            job->discard(job);
    }
}

static void *run_jobs(void *context)
{
    struct job_thread *thread = context;
    pthread_mutex_lock(&thread->mutex);
    while (thread->state == THREAD_RUNNING) {
        struct list *link = list_take(&thread->queued);
        if (!link) {
            pthread_cond_wait(&thread->changed, &thread->mutex);
            continue;
        }
        thread->job_started_ms = clock_monotonic_ms();
        pthread_mutex_unlock(&thread->mutex);
        struct job *job = container_of(link, struct job, link);
        job->run(job);
        pthread_mutex_lock(&thread->mutex);
        thread->job_started_ms = 0;
        list_append(&thread->finished, link);
        pthread_cond_broadcast(&thread->changed);
        (void)eventfd_write(thread->wake_fd, 1);
    }
    bool is_abandoned = thread->state == THREAD_ABANDONED;
    pthread_mutex_unlock(&thread->mutex);
    if (is_abandoned) {
        discard_all(&thread->finished);
        discard_all(&thread->queued);
        release(thread);
    }
    return NULL;
}

/* Returns the oldest finished job. If there is none, it blocks or returns NULL. */
static struct job *take_finished(struct job_thread *thread, bool block)
{
    pthread_mutex_lock(&thread->mutex);
    while (block && list_is_empty(&thread->finished))
        pthread_cond_wait(&thread->changed, &thread->mutex);
    struct list *link = list_take(&thread->finished);
    pthread_mutex_unlock(&thread->mutex);
    if (!link)
        return NULL;
    thread->pending--;
    return container_of(link, struct job, link);
}

static void report_results(void *context)
{
    struct job_thread *thread = context;
    size_t count = thread->pending;
    for (struct job *job; count > 0 && (job = take_finished(thread, false));) {
        /* The last job's `done` may free the thread, so do not look at it again afterwards. */
        count = thread->pending > 0 ? count - 1 : 0;
        job->done(job);
    }
}

static void on_wake(evutil_socket_t fd, short what, void *context)
{
    (void)what;
    struct job_thread *thread = context;
    eventfd_t count;
    (void)eventfd_read(fd, &count);
    disk_task_schedule(&thread->report);
}

struct job_thread *job_thread_new(struct event_base *base)
{
    struct job_thread *thread = malloc(sizeof *thread);
    if (!thread)
        return NULL;
    *thread = (struct job_thread){
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .report = {.callback = {report_results, thread}},
    };
    list_init(&thread->queued);
    list_init(&thread->finished);
    int errnum = errno;
    if (thread->wake_fd >= 0) {
        thread->wake = event_new(base, thread->wake_fd, EV_READ | EV_PERSIST, on_wake, thread);
        errnum = thread->wake && event_add(thread->wake, NULL) == 0
                     ? pthread_create(&thread->id, NULL, run_jobs, thread)
                     : ENOMEM;
        if (!errnum)
            return thread;
    }
    release(thread);
    errno = errnum;
    return NULL;
}

static void set_state(struct job_thread *thread, enum thread_state state)
{
    pthread_mutex_lock(&thread->mutex);
    thread->state = state;
    pthread_cond_broadcast(&thread->changed);
    pthread_mutex_unlock(&thread->mutex);
}

void job_thread_free(struct job_thread *thread)
{
    if (!thread)
        return;
    job_thread_wait(thread);
    disk_task_cancel(&thread->report);
    set_state(thread, THREAD_STOPPING);
    pthread_join(thread->id, NULL);
    release(thread);
}

void job_thread_abandon(struct job_thread *thread)
{
    event_free(thread->wake);
    thread->wake = NULL;
    disk_task_cancel(&thread->report);
    pthread_detach(thread->id);
    set_state(thread, THREAD_ABANDONED);
}

void job_thread_submit(struct job_thread *thread, struct job *job)
{
    thread->pending++;
    pthread_mutex_lock(&thread->mutex);
    list_append(&thread->queued, &job->link);
    pthread_mutex_unlock(&thread->mutex);
    pthread_cond_broadcast(&thread->changed);
}

uint64_t job_thread_busy_ms(struct job_thread *thread)
{
    pthread_mutex_lock(&thread->mutex);
    uint64_t started_ms = thread->job_started_ms;
    pthread_mutex_unlock(&thread->mutex);
    return started_ms ? clock_since(clock_monotonic_ms(), started_ms) : 0;
}

void job_thread_wait(struct job_thread *thread)
{
    for (struct job *job; thread->pending > 0 && (job = take_finished(thread, true));)
        job->done(job);
}

bool job_thread_wait_for_result(struct job_thread *thread, uint64_t timeout_ms)
{
    uint64_t deadline_ms = clock_wall_ms() + timeout_ms;
    struct timespec deadline = {(time_t)(deadline_ms / 1000), (long)(deadline_ms % 1000) * 1000000};
    pthread_mutex_lock(&thread->mutex);
    while (list_is_empty(&thread->finished) &&
           pthread_cond_timedwait(&thread->changed, &thread->mutex, &deadline) == 0)
        continue;
    bool has_result = !list_is_empty(&thread->finished);
    pthread_mutex_unlock(&thread->mutex);
    return has_result;
}
