/* The rules that decide whether a stream is ok, stuck or leaked. They read no clock and do no I/O:
 * the caller passes in what it has observed.
 *
 * One bad observation makes a stream a suspect. A leak is confirmed by a second observation of the
 * same stream (the same slot and generation), after the worker has had both enough time and enough
 * turns of its event loop to end the stream itself. */
#pragma once

#include "admin/streams/findings.h"
#include "admin/streams/verdict.h"
#include "admin/streams/worker_condition.h"

/* What the kernel reports about a connection. */
struct socket_report {
    enum {
        SOCKET_UNKNOWN, /* the kernel could not be asked */
        SOCKET_GONE,    /* absent, closed by us, or closed by the peer */
        SOCKET_HEALTHY,
        SOCKET_WINDOW_CLOSED,
        SOCKET_UNANSWERED, /* retransmissions or probes get no answer */
    } condition;
    uint64_t acknowledged_bytes; /* set for SOCKET_WINDOW_CLOSED and SOCKET_UNANSWERED */
};

/* The grace period: the minimum time between the first observation and the one that confirms a
 * leak. */
uint64_t rules_grace_ms(const struct worker_condition *worker);

/* Records one observation of a live stream in `finding`. Returns true if it confirms a leak, which
 * happens at most once for a stream. */
bool rules_observe_leak(struct finding *finding, const struct stream_snapshot *stream,
                        const struct socket_report *socket, const struct worker_condition *worker);

/* Records in `finding` whether the socket is unable to send, and since when the peer has
 * acknowledged no bytes. */
void rules_observe_stall(struct finding *finding, const struct socket_report *socket,
                         uint64_t now_ms);

/* Returns the stream's verdict. `finding` may be NULL. An ended stream is ok unless it had
 * leaked. */
struct verdict rules_verdict(const struct finding *finding, const struct stream_snapshot *stream,
                             const struct worker_condition *worker);
