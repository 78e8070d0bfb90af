/* Whether a stream is leaked or stuck, from what the witnesses say. Pure: no clock, no I/O.
 *
 * One sighting makes a suspect. A leak takes a second sighting of the same generation, after the
 * worker has had both the time and the turns to deal with the stream by itself. */
#pragma once

#include "shm/streams/table_reader.h"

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

/* A worker at one moment. */
struct worker_condition {
    uint64_t now_ms;
    uint64_t stuck_after_ms;
    uint64_t tick_ms, ticks; /* see struct loop_heartbeat */
    uint64_t streams;
};

/* What the audit remembers of one stream. All zeros but for the generation is a clean record. */
struct finding {
    uint32_t generation;
    uint8_t leak;                          /* the cause suspected, or CAUSE_NONE */
    bool is_confirmed;                     /* then `leak` never changes again */
    uint8_t stall;                         /* the cause that the kernel suggests, or CAUSE_NONE */
    bool is_reported_stuck;                /* watchers have been told so */
    uint64_t leak_due_ms;                  /* the earliest second sighting */
    uint64_t leak_ticks, leak_deadline_ms; /* at the first sighting */
    uint64_t stall_since_ms, stall_acknowledged_bytes;
};

struct verdict {
    enum stream_cause cause; /* CAUSE_NONE: ok */
    uint64_t since_ms;       /* of a stuck stream */
};

bool worker_is_stalled(const struct worker_condition *worker);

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

/* "ok", "stuck" or "leaked". */
const char *verdict_name(struct verdict verdict);

static inline bool verdict_is_stuck(struct verdict verdict)
{
    return verdict.cause != CAUSE_NONE && !cause_is_leak(verdict.cause);
}
