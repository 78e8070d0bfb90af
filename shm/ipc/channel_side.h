/* The descriptors under a channel.
 *
 * Messages go through two pipes, because a round trip through them costs about a quarter less than
 * through a socket pair, and each HTTP publish makes one. A pipe cannot carry descriptors, so there
 * is a socket pair for those. A process that uses a channel must block or ignore SIGPIPE. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define CHANNEL_MAX_DESCRIPTORS 4

enum {
    CHANNEL_IN,
    CHANNEL_OUT,
    CHANNEL_SOCKET,
    CHANNEL_SIDE_FDS
};

/* One process's side. All its descriptors are non-blocking. */
struct channel_side {
    int fds[CHANNEL_SIDE_FDS];
};

/* A child of the master finds its side in the first descriptors that it inherits. */
#define CHILD_FIRST_FD 3
#define CHANNEL_INHERITED_SIDE \
    ((struct channel_side){{CHILD_FIRST_FD, CHILD_FIRST_FD + 1, CHILD_FIRST_FD + 2}})

/* Returns false, with errno set and nothing left open, on failure. */
bool channel_sides_open(struct channel_side *first, struct channel_side *second);
/* Skips negative descriptors, and keeps errno. */
void channel_side_close(struct channel_side side);

/* Each send is taken by one receive, in order. Neither waits. A receive fails unless there are
 * exactly `count` descriptors. */
bool channel_side_send_descriptors(struct channel_side side, const int *fds, size_t count);
bool channel_side_receive_descriptors(struct channel_side side, int *fds, size_t count);
