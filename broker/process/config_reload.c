#include "broker/process/config_reload.h"

#include "base/util/list.h"
#include "broker/process/config_validate.h"

#include <event2/event.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <time.h>
#include <unistd.h>

#define MAX_WAITERS 4096
#define EXIT_PATIENCE_SECONDS 1

struct waiter {
    struct list link;
    struct completion completion;
};

/* The thread's own from pthread_create until it has been joined. */
struct reading {
    const struct config *current;
    int done_fd;
    struct config *config;
    struct error error;
};

struct reload {
    struct reload_hooks hooks;
    struct event *start, *read;
    enum {
        RELOAD_IDLE,
        RELOAD_READING,
        RELOAD_APPLYING
    } phase;
    bool is_requested; /* since the present reload began */
    struct list served, waiting;
    size_t waiter_count;
    pthread_t thread;
    struct reading reading;
};

static void answer_all(struct reload *reload, struct list *waiters, const struct error *error)
{
    for (struct list *link; (link = list_take(waiters));) {
        struct waiter *waiter = container_of(link, struct waiter, link);
        struct completion completion = waiter->completion;
        free(waiter);
        reload->waiter_count--;
        completion.done(completion.owner, completion.tag, &(struct outcome){.error = error});
    }
}

static void finish(struct reload *reload, const struct error *error)
{
    reload->hooks.ended(reload->hooks.context, error);
    answer_all(reload, &reload->served, error);
    reload->phase = RELOAD_IDLE;
    if (reload->is_requested)
        event_active(reload->start, 0, 0);
}

static void on_applied(void *owner, uint64_t tag, const struct outcome *outcome)
{
    (void)tag;
    finish(owner, outcome->error);
}

static void *read_files(void *context)
{
    struct reading *reading = context;
    reading->config = settings_reload(reading->current, &reading->error);
    /* The counter is at zero, so this cannot fail. */
    (void)eventfd_write(reading->done_fd, 1);
    return NULL;
}

static void on_read(evutil_socket_t fd, short what, void *context)
{
    (void)what;
    struct reload *reload = context;
    eventfd_t count;
    if (eventfd_read(fd, &count) != 0)
        return;
    pthread_join(reload->thread, NULL);
    reload->phase = RELOAD_APPLYING;
    if (reload->reading.config)
        reload->hooks.apply(reload->hooks.context, reload->reading.config,
                            (struct completion){on_applied, reload, 0});
    else
        finish(reload, &reload->reading.error);
}

static void on_start(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct reload *reload = context;
    reload->phase = RELOAD_READING;
    reload->is_requested = false;
    for (struct list *link; (link = list_take(&reload->waiting));)
        list_append(&reload->served, link);
    reload->reading.current = reload->hooks.began(reload->hooks.context);

    int error_number = pthread_create(&reload->thread, NULL, read_files, &reload->reading);
    if (error_number != 0) {
        struct error error;
        error_set(&error, ERROR_UNAVAILABLE, "cannot start a thread: %s", strerror(error_number));
        finish(reload, &error);
    }
}

void reload_request(struct reload *reload, struct completion completion)
{
    static const struct error crowded = {ERROR_UNAVAILABLE,
                                         "too many reloads are waiting; try again shortly"};
    if (completion.done) {
        struct waiter *waiter = reload->waiter_count < MAX_WAITERS ? malloc(sizeof *waiter) : NULL;
        if (!waiter) {
            completion.done(completion.owner, completion.tag, &(struct outcome){.error = &crowded});
            return;
        }
        waiter->completion = completion;
        list_append(&reload->waiting, &waiter->link);
        reload->waiter_count++;
    }
    reload->is_requested = true;
    if (reload->phase == RELOAD_IDLE)
        event_active(reload->start, 0, 0);
}

struct reload *reload_new(struct event_base *base, const struct reload_hooks *hooks)
{
    struct reload *reload = malloc(sizeof *reload);
    if (!reload)
        return NULL;
    *reload = (struct reload){.hooks = *hooks};
    list_init(&reload->served);
    list_init(&reload->waiting);

    int done_fd = reload->reading.done_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (done_fd >= 0) {
        reload->start = event_new(base, -1, 0, on_start, reload);
        reload->read = event_new(base, done_fd, EV_READ | EV_PERSIST, on_read, reload);
    }
    if (!reload->start || !reload->read || event_add(reload->read, NULL) != 0) {
        reload_free(reload);
        return NULL;
    }
    return reload;
}

/* False if the thread hangs on its files. */
static bool join_reader(struct reload *reload)
{
    struct timespec deadline = {0};
    (void)clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += EXIT_PATIENCE_SECONDS;
    if (pthread_timedjoin_np(reload->thread, NULL, &deadline) != 0)
        return false;
    config_free(reload->reading.config);
    return true;
}

bool reload_free(struct reload *reload)
{
    static const struct error stopping = {ERROR_UNAVAILABLE, "the broker is stopping"};
    if (!reload)
        return true;
    answer_all(reload, &reload->served, &stopping);
    answer_all(reload, &reload->waiting, &stopping);
    if (reload->start)
        event_free(reload->start);
    if (reload->read)
        event_free(reload->read);
    if (reload->phase == RELOAD_READING && !join_reader(reload))
        return false;
    if (reload->reading.done_fd >= 0)
        close(reload->reading.done_fd);
    free(reload);
    return true;
}
