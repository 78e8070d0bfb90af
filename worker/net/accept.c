/* Every worker watches the same listening sockets. One that has clearly more connections than
 * another stops accepting for a few milliseconds, so that the other takes the next ones. A worker
 * also pauses while it is out of descriptors. */
#include "worker/net/accept.h"

#include "base/os/degradation.h"
#include "base/os/loop.h"
#include "base/util/clock.h"
#include "worker/net/connection.h"

#include <errno.h>
#include <event2/event.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#define ACCEPTS_PER_TURN 16
#define YIELD_MS 4
#define FULL_PAUSE_MS 20
/* Descriptors that connections may not use: the worker's own, and five for the history's files. */
#define OWN_DESCRIPTORS (CHANNEL_SIDE_FDS + 15)
#define MAX_RESERVED_CONNECTIONS 256

struct listener {
    struct worker *worker;
    struct event *event; /* NULL once closed */
    bool inherited;
};

struct acceptor {
    struct listener listeners[CONFIG_MAX_LISTENERS];
    size_t listener_count;
    struct event *resume;
    bool paused;
    uint64_t max_connections;
    uint64_t yielded_ms;
};

static void post_accepting(struct worker *worker)
{
    bool accepting = !worker->acceptor->paused && !worker->draining && !worker->retiring_since_ms;
    worker_load_set_accepting(worker->worker_load, accepting ? clock_monotonic_ms() : 0);
}

static void pause_for(struct worker *worker, uint64_t ms)
{
    struct acceptor *acceptor = worker->acceptor;
    if (!loop_set_timer(acceptor->resume, ms))
        return;
    for (size_t i = 0; i < acceptor->listener_count; i++)
        if (acceptor->listeners[i].event)
            event_del(acceptor->listeners[i].event);
    acceptor->paused = true;
    post_accepting(worker);
}

static void on_resume(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct worker *worker = context;
    struct acceptor *acceptor = worker->acceptor;
    acceptor->paused = false;
    for (size_t i = 0; i < acceptor->listener_count && !acceptor->paused; i++)
        if (acceptor->listeners[i].event && event_add(acceptor->listeners[i].event, NULL) != 0)
            pause_for(worker, FULL_PAUSE_MS);
    post_accepting(worker);
}

static void pause_while_full(struct worker *worker, const char *cause)
{
    degradation_report(DEGRADED_OUT_OF_DESCRIPTORS, "%s", cause);
    pause_for(worker, FULL_PAUSE_MS);
}

/* True if another worker has clearly fewer connections. Only workers that have been accepting since
 * this one last yielded are counted, so a stopped worker causes just one short pause. */
static bool should_yield(const struct worker *worker)
{
    uint64_t own = worker->counters->connections;
    uint64_t least =
        worker_load_least_connections(worker->worker_load, worker->acceptor->yielded_ms + 1);
    return least < own && own - least > 1 + own / 128;
}

/* Returns false if no more connections should be accepted now. */
static bool accept_one(struct listener *listener, int listener_fd)
{
    struct worker *worker = listener->worker;
    struct acceptor *acceptor = worker->acceptor;
    if (worker->counters->connections >= acceptor->max_connections) {
        pause_while_full(worker, "the descriptor limit is reached; raise LimitNOFILE or ulimit -n");
        return false;
    }
    if (should_yield(worker)) {
        acceptor->yielded_ms = clock_monotonic_ms();
        pause_for(worker, YIELD_MS);
        return false;
    }
    struct address peer = {.length = sizeof peer.storage};
    int fd = accept4(listener_fd, (struct sockaddr *)&peer.storage, &peer.length,
                     SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0)
        connection_open(worker, fd, (size_t)(listener - acceptor->listeners), &peer);
    else if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM)
        pause_while_full(worker, strerror(errno));
    return fd >= 0;
}

static void on_acceptable(evutil_socket_t fd, short what, void *context)
{
    (void)what;
    struct listener *listener = context;
    for (int taken = 0; taken < ACCEPTS_PER_TURN && accept_one(listener, fd);)
        taken++;
    post_accepting(listener->worker);
}

void acceptor_tick(struct worker *worker)
{
    /* The limit is read each time, because prlimit can change it from outside. */
    struct rlimit limit;
    uint64_t reserved = OWN_DESCRIPTORS + worker->acceptor->listener_count;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        worker->acceptor->max_connections = max_u64(limit.rlim_cur, reserved + 2) - reserved;
    post_accepting(worker);
}

bool acceptor_is_nearly_full(const struct worker *worker)
{
    uint64_t most = worker->acceptor->max_connections;
    return worker->counters->connections > most - min_u64(most / 8 + 1, MAX_RESERVED_CONNECTIONS);
}

bool acceptor_start(struct worker *worker, const struct message_start *start)
{
    struct acceptor *acceptor = worker->acceptor = calloc(1, sizeof *acceptor);
    if (!acceptor || !(acceptor->resume = evtimer_new(worker->base, on_resume, worker)))
        return false;
    acceptor->max_connections = UINT64_MAX;
    acceptor->listener_count = start->listener_count;
    for (size_t i = 0; i < acceptor->listener_count; i++) {
        struct listener *listener = &acceptor->listeners[i];
        *listener = (struct listener){.worker = worker, .inherited = start->listeners[i].inherited};
        listener->event = event_new(worker->base, start->listeners[i].fd, EV_READ | EV_PERSIST,
                                    on_acceptable, listener);
        if (!listener->event || event_add(listener->event, NULL) != 0)
            return false;
    }
    acceptor_tick(worker);
    return true;
}

void acceptor_close(struct worker *worker, bool inherited_only)
{
    for (size_t i = 0; i < worker->acceptor->listener_count; i++) {
        struct listener *listener = &worker->acceptor->listeners[i];
        if (listener->event && (listener->inherited || !inherited_only)) {
            int fd = event_get_fd(listener->event);
            event_free(listener->event);
            close(fd);
            listener->event = NULL;
        }
    }
    post_accepting(worker);
}

void acceptor_stop(struct worker *worker)
{
    if (!worker->acceptor)
        return;
    acceptor_close(worker, false);
    if (worker->acceptor->resume)
        event_free(worker->acceptor->resume);
    free(worker->acceptor);
}
