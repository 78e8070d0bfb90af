/* Watches many sockets through one libevent event, with an epoll descriptor of its own. libevent
 * keeps 190 bytes for each socket that it watches, which would be a third of the memory of an idle
 * stream. This keeps none. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct event_base;
struct epoll_set;

enum epoll_set_interest {
    EPOLL_SET_READ = 1,
    EPOLL_SET_WRITE = 2,
};

/* Called for a socket that is ready; it is level-triggered. A socket with an error is reported as
 * both readable and writable. The callback must not free any owner, because other owners may be
 * next in the same batch of events. */
typedef void epoll_set_ready(void *owner, unsigned ready);

struct epoll_set *epoll_set_new(struct event_base *base, epoll_set_ready *ready);
void epoll_set_free(struct epoll_set *epoll_set);

/* Changes a socket's interests from *current, which is 0 at first, to `wanted`. Returns false, with
 * nothing changed, if the kernel refuses.
 *
 * Change them to 0 before closing the socket. epoll goes on reporting a socket while any process
 * holds it open, and a process that looks into /proc/PID/fd holds it for a moment. */
bool epoll_set_watch(struct epoll_set *epoll_set, int fd, void *owner, uint8_t *current,
                     unsigned wanted);
