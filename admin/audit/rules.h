/* Whether a stream is leaked or stuck, from what the witnesses say. Pure: no clock, no I/O.
 *
 * One sighting makes a suspect. A leak takes a second sighting of the same generation, after the
 * worker has had both the time and the turns to deal with the stream by itself. */
#pragma once

#include "admin/streams/findings.h"
#include "admin/streams/verdict.h"
#include "admin/streams/worker_condition.h"

/* What the kernel says of a connection. */
struct socket_report {
    enum {
        SOCKET_UNKNOWN, /* it could not be asked */
        SOCKET_GONE,    /* absent, closed by us, or closed by the peer */
        SOCKET_HEALTHY,
        SOCKET_WINDOW_CLOSED,
        SOCKET_UNANSWERED, /* retransmissions or probes get no answer */
    } condition;
    uint64_t acknowledged_bytes; /* with the last two conditions */
};

/* The least time between the two sightings. */
uint64_t rules_grace_ms(const struct worker_condition *worker);

/* Records one sighting of a live stream. True if it confirms a leak, which happens once. */
bool rules_observe_leak(struct finding *finding, const struct stream_snapshot *stream,
                        const struct socket_report *socket, const struct worker_condition *worker);

/* Records whether the kernel's queue has moved. */
void rules_observe_stall(struct finding *finding, const struct socket_report *socket,
                         uint64_t now_ms);

/* `finding` may be NULL. An ended stream is ok unless it had leaked. */
struct verdict rules_verdict(const struct finding *finding, const struct stream_snapshot *stream,
                             const struct worker_condition *worker);
