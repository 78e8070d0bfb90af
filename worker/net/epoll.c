#include "worker/net/epoll.h"

#include <event2/event.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

/* The kernel serves the rest first in the next turn. */
#define SOCKETS_PER_TURN 512

struct poller {
    int fd;
    struct event *event;
    poller_ready *ready;
};

static void on_ready(evutil_socket_t fd, short what, void *context)
{
    (void)what;
    const struct poller *poller = context;
    struct epoll_event events[SOCKETS_PER_TURN];
    int count = epoll_wait(fd, events, SOCKETS_PER_TURN, 0);
    for (int i = 0; i < count; i++) {
        uint32_t ready = events[i].events;
        if (ready & (EPOLLERR | EPOLLHUP))
            ready |= EPOLLIN | EPOLLOUT;
        poller->ready(events[i].data.ptr,
                      (ready & EPOLLIN ? POLLER_READ : 0) | (ready & EPOLLOUT ? POLLER_WRITE : 0));
    }
}

struct poller *poller_new(struct event_base *base, poller_ready *ready)
{
    struct poller *poller = malloc(sizeof *poller);
    if (!poller)
        return NULL;
    *poller = (struct poller){.fd = epoll_create1(EPOLL_CLOEXEC), .ready = ready};
    if (poller->fd >= 0)
        poller->event = event_new(base, poller->fd, EV_READ | EV_PERSIST, on_ready, poller);
    if (!poller->event || event_add(poller->event, NULL) != 0) {
        poller_free(poller);
        return NULL;
    }
    return poller;
}

void poller_free(struct poller *poller)
{
    if (!poller)
        return;
    if (poller->event)
        event_free(poller->event);
    if (poller->fd >= 0)
        close(poller->fd);
    free(poller);
}

bool poller_watch(struct poller *poller, int fd, void *owner, uint8_t *current, unsigned wanted)
{
    if (wanted == *current)
        return true;
    /* With no interests left in the set, a failed socket would still be reported in every turn. */
    int change = wanted == 0 ? EPOLL_CTL_DEL : *current == 0 ? EPOLL_CTL_ADD : EPOLL_CTL_MOD;
    struct epoll_event event = {
        .events = (wanted & POLLER_READ ? EPOLLIN : 0) | (wanted & POLLER_WRITE ? EPOLLOUT : 0),
        .data.ptr = owner,
    };
    if (epoll_ctl(poller->fd, change, fd, &event) != 0)
        return false;
    *current = (uint8_t)wanted;
    return true;
}
