/* libevent watches the epoll descriptor, which becomes readable when any socket in it is ready. */
#include "worker/net/epoll.h"

#include <event2/event.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

/* If more sockets are ready, the kernel reports the others first in the next turn. */
#define SOCKETS_PER_TURN 512

struct epoll_set {
    int fd;
    struct event *event;
    epoll_set_ready *ready;
};

static void on_ready(evutil_socket_t fd, short what, void *context)
{
    (void)what;
    const struct epoll_set *epoll_set = context;
    struct epoll_event events[SOCKETS_PER_TURN];
    int count = epoll_wait(fd, events, SOCKETS_PER_TURN, 0);
    for (int i = 0; i < count; i++) {
        uint32_t ready = events[i].events;
        if (ready & (EPOLLERR | EPOLLHUP))
            ready |= EPOLLIN | EPOLLOUT;
        epoll_set->ready(events[i].data.ptr, (ready & EPOLLIN ? EPOLL_SET_READ : 0) |
                                                 (ready & EPOLLOUT ? EPOLL_SET_WRITE : 0));
    }
}

struct epoll_set *epoll_set_new(struct event_base *base, epoll_set_ready *ready)
{
    struct epoll_set *epoll_set = malloc(sizeof *epoll_set);
    if (!epoll_set)
        return NULL;
    *epoll_set = (struct epoll_set){.fd = epoll_create1(EPOLL_CLOEXEC), .ready = ready};
    if (epoll_set->fd >= 0)
        epoll_set->event =
            event_new(base, epoll_set->fd, EV_READ | EV_PERSIST, on_ready, epoll_set);
    if (!epoll_set->event || event_add(epoll_set->event, NULL) != 0) {
        epoll_set_free(epoll_set);
        return NULL;
    }
    return epoll_set;
}

void epoll_set_free(struct epoll_set *epoll_set)
{
    if (!epoll_set)
        return;
    if (epoll_set->event)
        event_free(epoll_set->event);
    if (epoll_set->fd >= 0)
        close(epoll_set->fd);
    free(epoll_set);
}

bool epoll_set_watch(struct epoll_set *epoll_set, int fd, void *owner, uint8_t *current,
                     unsigned wanted)
{
    if (wanted == *current)
        return true;
    /* A socket with no interests is removed, or an error on it would be reported in every turn. */
    int change = wanted == 0 ? EPOLL_CTL_DEL : *current == 0 ? EPOLL_CTL_ADD : EPOLL_CTL_MOD;
    struct epoll_event event = {
        .events =
            (wanted & EPOLL_SET_READ ? EPOLLIN : 0) | (wanted & EPOLL_SET_WRITE ? EPOLLOUT : 0),
        .data.ptr = owner,
    };
    if (epoll_ctl(epoll_set->fd, change, fd, &event) != 0)
        return false;
    *current = (uint8_t)wanted;
    return true;
}
