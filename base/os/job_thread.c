/* The helper thread: two lists under a mutex, and an eventfd to wake the loop. */
#include "base/os/job_thread.h"

#include <errno.h>
#include <event2/event.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct disk {
    pthread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    struct list queued, finished;
    bool stopping;

    size_t outstanding; /* the loop's own */
    int wake_fd;
    struct event *wake;
};

static void *work(void *context)
{
    struct disk *disk = context;
    pthread_mutex_lock(&disk->mutex);
    while (!disk->stopping) {
        struct list *link = list_take(&disk->queued);
        if (!link) {
            pthread_cond_wait(&disk->changed, &disk->mutex);
            continue;
        }
        pthread_mutex_unlock(&disk->mutex);
        struct disk_job *job = container_of(link, struct disk_job, link);
        job->error_number = job->bytes.failed ? ENOMEM : job->run(job);
        pthread_mutex_lock(&disk->mutex);
        list_append(&disk->finished, link);
        pthread_cond_broadcast(&disk->changed);
        (void)eventfd_write(disk->wake_fd, 1);
    }
    pthread_mutex_unlock(&disk->mutex);
    return NULL;
}

static bool report_one(struct disk *disk, bool wait)
{
    pthread_mutex_lock(&disk->mutex);
    while (wait && list_is_empty(&disk->finished))
        pthread_cond_wait(&disk->changed, &disk->mutex);
    struct list *link = list_take(&disk->finished);
    pthread_mutex_unlock(&disk->mutex);
    if (!link)
        return false;
    disk->outstanding--;
    struct disk_job *job = container_of(link, struct disk_job, link);
    job->done(job);
    return true;
}

static void on_wake(evutil_socket_t fd, short what, void *context)
{
    (void)what;
    eventfd_t count = 0;
    (void)eventfd_read(fd, &count);
    while (count-- > 0 && report_one(context, false))
        continue;
}

static void release(struct disk *disk)
{
    if (disk->wake)
        event_free(disk->wake);
    if (disk->wake_fd >= 0)
        close(disk->wake_fd);
    free(disk);
}

struct disk *disk_new(struct event_base *base)
{
    struct disk *disk = malloc(sizeof *disk);
    if (!disk)
        return NULL;
    *disk = (struct disk){
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
    };
    list_init(&disk->queued);
    list_init(&disk->finished);
    int error_number = errno;
    if (disk->wake_fd >= 0) {
        disk->wake = event_new(base, disk->wake_fd, EV_READ | EV_PERSIST, on_wake, disk);
        error_number = disk->wake && event_add(disk->wake, NULL) == 0
                           ? pthread_create(&disk->thread, NULL, work, disk)
                           : ENOMEM;
        if (!error_number)
            return disk;
    }
    release(disk);
    errno = error_number;
    return NULL;
}

void disk_free(struct disk *disk)
{
    if (!disk)
        return;
    disk_drain(disk);
    pthread_mutex_lock(&disk->mutex);
    disk->stopping = true;
    pthread_cond_broadcast(&disk->changed);
    pthread_mutex_unlock(&disk->mutex);
    pthread_join(disk->thread, NULL);
    release(disk);
}

void disk_submit(struct disk *disk, struct disk_job *job)
{
    disk->outstanding++;
    pthread_mutex_lock(&disk->mutex);
    list_append(&disk->queued, &job->link);
    pthread_mutex_unlock(&disk->mutex);
    pthread_cond_broadcast(&disk->changed);
}

void disk_drain(struct disk *disk)
{
    while (disk->outstanding > 0)
        report_one(disk, true);
}
