/* One stream's SSE parser and checker. It does no I/O. An event that is damaged, repeated, out of
 * order or for another topic fails the run, as does a gap. */
#pragma once

#include "bench/load/tally.h"

struct receiver {
    struct buffer partial_line;
    struct payload payload; /* of the event being read, if has_payload */
    uint32_t topic;
    uint32_t bytes;         /* every event's size */
    uint32_t next_sequence; /* a stream must see its topic from the first event */
    bool has_payload;
    bool in_control_event;
    bool had_heartbeat;
};

/* Takes the next bytes of the response's body, cut anywhere. */
void receiver_feed(struct receiver *receiver, struct tally *tally, struct text bytes);
