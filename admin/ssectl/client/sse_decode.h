/* Decodes a text/event-stream, however its bytes are split. It does no I/O. */
#pragma once

#include "admin/ssectl/client/line_reader.h"

#define EVENTS_ID_BYTES 256

/* Starts as all zeros. */
struct events {
    /* Of the event that events_next has just returned. The name is empty for a plain message. */
    struct buffer name, data;

    char last_id[EVENTS_ID_BYTES]; /* of the last whole event that had one; "" before that */
    uint64_t retry_ms;             /* 0 until the server says */

    struct lines input;
    char pending_id[EVENTS_ID_BYTES];
    bool has_data, delivered;
};

/* False if an event is far larger than any that the broker sends, or memory ran out. */
bool events_feed(struct events *events, struct text bytes);
bool events_next(struct events *events);

/* Forgets a partial event and frees the memory, but keeps `last_id` and `retry_ms`. */
void events_reset(struct events *events);
