/* Many sockets behind one libevent event, through an epoll of their own. libevent keeps 190 bytes
 * for each socket that it watches, which would be a third of an idle stream; this keeps none. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct event_base;
struct epoll_set;

enum epoll_set_interest {
    EPOLL_SET_READ = 1,
    EPOLL_SET_WRITE = 2,
};

/* Level-triggered. A failed socket is ready for both, whatever was asked. It may not free any
 * owner, since others may be next in the same batch. */
typedef void epoll_set_ready(void *owner, unsigned ready);

struct epoll_set *epoll_set_new(struct event_base *base, epoll_set_ready *ready);
void epoll_set_free(struct epoll_set *epoll_set);

/* Changes a socket's interests from *current, 0 at first, to `wanted`. False, with nothing
 * changed, if the kernel refused. Change them to 0 before closing it: epoll reports a socket for as
 * long as anyone holds it, and a process that looks into /proc/PID/fd does so for a moment. */
bool epoll_set_watch(struct epoll_set *epoll_set, int fd, void *owner, uint8_t *current,
                     unsigned wanted);
