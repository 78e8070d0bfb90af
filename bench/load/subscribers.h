/* Opens a group of streams, a bounded number of connections at a time. Streams take the group's
 * topics in turn, and last until the process exits. */
#pragma once

#include "bench/load/link.h"
#include "bench/load/receiver.h"

struct subscribers {
    struct loop *loop;
    struct options options;
    bool churning;          /* close each stream as soon as its head has arrived */
    uint64_t started;       /* streams asked for so far */
    uint64_t opened_before; /* the tally's count when this group began */
};

void subscribers_start(struct subscribers *group, struct loop *loop, const struct options *options,
                       bool churning);

/* Opens what connections it may. True once every stream has had its response's head. */
bool subscribers_advance(struct subscribers *group);

/* For the transports below: sets up the group's next stream. */
struct receiver subscribers_next_receiver(struct subscribers *group);

/* Each opens one connection, with as many of the group's streams as it carries. */
void subscriber_http1_open(struct subscribers *group);
void subscriber_http2_open(struct subscribers *group);
