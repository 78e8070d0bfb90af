/* The main thread alternates between turns of the loop and disk tasks. The standby thread looks at
 * it periodically, and takes over the loop if it finds the same task in a DISK_CALL twice. When the
 * call returns, the main thread wakes the loop and waits until the standby has finished its turn.
 */
#include "base/os/disk_task.h"

#include "base/util/clock.h"

#include <errno.h>
#include <event2/event.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define CHECK_INTERVAL_MS 20
/* After this many checks with no new task, the standby sleeps until the next DISK_CALL. */
#define CHECKS_BEFORE_SLEEP 25

/* These belong to whichever thread is running our code. */
static struct {
    struct event_base *base; /* NULL outside disk_task_run_loop */
    struct list tasks;
    bool should_stop;
    int errnum;
    uint64_t taken_over_ms; /* monotonic; 0 while the main thread runs the loop */
} loop;

/* The mutex guards the rest of this struct. Passing through it also orders the two threads'
 * accesses to all other memory. */
static struct {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    int wake_fd;
    uint64_t calling_task; /* the number of the task that made the latest DISK_CALL */
    bool is_in_call, is_running_loop, is_asleep, should_exit;
} standby = {.mutex = PTHREAD_MUTEX_INITIALIZER};

/* Tasks are numbered from 1. This is 0 outside a task, and on other threads. */
static _Thread_local uint64_t current_task;

void disk_task_schedule(struct disk_task *task)
{
    if (!loop.base) {
        callback_call(task->callback);
    } else if (!task->is_scheduled) {
        task->is_scheduled = true;
        list_append(&loop.tasks, &task->link);
    }
}

void disk_task_cancel(struct disk_task *task)
{
    if (task->is_scheduled)
        list_remove(&task->link);
    task->is_scheduled = false;
}

void disk_call_begin(void)
{
    if (!current_task)
        return;
    pthread_mutex_lock(&standby.mutex);
    standby.calling_task = current_task;
    standby.is_in_call = true;
    bool must_wake = standby.is_asleep;
    standby.is_asleep = false;
    pthread_mutex_unlock(&standby.mutex);
    if (must_wake)
        pthread_cond_broadcast(&standby.changed);
}

void disk_call_end(void)
{
    if (!current_task)
        return;
    int saved_errno = errno;
    pthread_mutex_lock(&standby.mutex);
    standby.is_in_call = false;
    if (standby.is_running_loop)
        (void)eventfd_write(standby.wake_fd, 1);
    while (standby.is_running_loop)
        pthread_cond_wait(&standby.changed, &standby.mutex);
    pthread_mutex_unlock(&standby.mutex);
    errno = saved_errno;
}

uint64_t disk_task_stalled_ms(void)
{
    return loop.taken_over_ms ? clock_monotonic_ms() - loop.taken_over_ms : 0;
}

static void run_turn(bool may_wait)
{
    if (event_base_loop(loop.base, may_wait ? EVLOOP_ONCE : EVLOOP_ONCE | EVLOOP_NONBLOCK) < 0)
        loop.errnum = errno ? errno : EINVAL;
    loop.should_stop |= loop.errnum || event_base_got_break(loop.base);
}

/* Called, and returns, with the mutex held. */
static void take_over_loop(void)
{
    standby.is_running_loop = true;
    loop.taken_over_ms = clock_monotonic_ms();
    while (standby.is_in_call && !loop.errnum) {
        pthread_mutex_unlock(&standby.mutex);
        run_turn(true);
        pthread_mutex_lock(&standby.mutex);
    }
    loop.taken_over_ms = 0;
    standby.is_running_loop = false;
    pthread_cond_broadcast(&standby.changed);
}

static void wait_one_interval(void)
{
    uint64_t due_ms = clock_monotonic_ms() + CHECK_INTERVAL_MS;
    struct timespec due = {(time_t)(due_ms / 1000), (long)(due_ms % 1000) * 1000000};
    while (!standby.should_exit &&
           pthread_cond_timedwait(&standby.changed, &standby.mutex, &due) == 0)
        continue;
}

static void *run_standby(void *context)
{
    (void)context;
    pthread_mutex_lock(&standby.mutex);
    for (unsigned idle_checks = 0; !standby.should_exit;) {
        uint64_t task = standby.calling_task;
        wait_one_interval();
        if (standby.calling_task != task) {
            idle_checks = 0;
        } else if (standby.is_in_call) {
            take_over_loop();
        } else if (++idle_checks >= CHECKS_BEFORE_SLEEP) {
            standby.is_asleep = true;
            while (standby.is_asleep && !standby.should_exit)
                pthread_cond_wait(&standby.changed, &standby.mutex);
        }
    }
    pthread_mutex_unlock(&standby.mutex);
    return NULL;
}

/* Tasks that are scheduled meanwhile wait until the loop has had a turn. */
static void run_scheduled_tasks(void)
{
    static uint64_t task_count;
    struct list due;
    list_init(&due);
    for (struct list *link; (link = list_take(&loop.tasks));)
        list_append(&due, link);
    for (struct list *link; (link = list_take(&due));) {
        struct disk_task *task = container_of(link, struct disk_task, link);
        task->is_scheduled = false;
        current_task = ++task_count;
        callback_call(task->callback);
        current_task = 0;
    }
}

static void run_until_stopped(struct event_base *base)
{
    loop.base = base;
    loop.should_stop = false;
    list_init(&loop.tasks);
    while (!loop.should_stop || !list_is_empty(&loop.tasks)) {
        if (!loop.should_stop)
            run_turn(list_is_empty(&loop.tasks));
        run_scheduled_tasks();
    }
    loop.base = NULL;
}

static void on_wake(evutil_socket_t fd, short what, void *context)
{
    (void)what, (void)context;
    eventfd_t count;
    (void)eventfd_read(fd, &count);
}

/* Returns 0 or an errno value. */
static int run_with_standby(struct event_base *base)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&standby.changed, &attributes);
    standby.should_exit = false;
    pthread_t thread;
    int errnum = pthread_create(&thread, NULL, run_standby, NULL);
    if (errnum)
        return errnum;

    run_until_stopped(base);

    pthread_mutex_lock(&standby.mutex);
    standby.should_exit = true;
    pthread_cond_broadcast(&standby.changed);
    pthread_mutex_unlock(&standby.mutex);
    pthread_join(thread, NULL);
    return loop.errnum;
}

bool disk_task_run_loop(struct event_base *base)
{
    standby.wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (standby.wake_fd < 0)
        return false;
    struct event *wake = event_new(base, standby.wake_fd, EV_READ | EV_PERSIST, on_wake, NULL);
    int errnum = wake && event_add(wake, NULL) == 0 ? run_with_standby(base) : ENOMEM;
    if (wake)
        event_free(wake);
    close(standby.wake_fd);
    errno = errnum;
    return errnum == 0;
}
