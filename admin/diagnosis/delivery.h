/* Infers from a stream's record what became of one event on that stream. There is no record of each
 * delivery. A stream is sent its events in order, so an event on its topics was written to it if it
 * lies between the stream's start and the last id that the stream got, and no gap stands for it.
 * Nothing here does I/O. */
#pragma once

#include "admin/diagnosis/event_facts.h"
#include "admin/streams/stream_info.h"

/* What a stream says about the event, from the least to the most telling. */
enum delivery {
    DELIVERY_UNRELATED,
    DELIVERY_CLOSED_BEFORE, /* it selects the event, but had ended */
    DELIVERY_OTHER_TOPICS,  /* it was open, but does not select the event */
    DELIVERY_STARTED_AFTER, /* it selects the event, but did not ask for one that early */
    DELIVERY_BLOCKED,       /* it is blocked before the event, which is no longer retained */
    DELIVERY_PASSED,        /* it has passed the event, whose topics are no longer known */
    DELIVERY_SKIPPABLE,     /* it has passed the event, but asked for only the newest events */
    DELIVERY_BEHIND,
    DELIVERY_GAP,
    DELIVERY_WRITTEN,
};

/* A stream, with what its record cannot say by itself. */
struct delivery_stream {
    const struct stream_info *info;
    uint64_t opened_wall_ms, ended_wall_ms; /* the end is 0 for a live stream */
    bool has_known_cursor;
    uint64_t cursor_position;
    struct text base; /* the canonical base of its URL patterns; empty if the hub is off */
};

enum delivery delivery_judge(const struct delivery_stream *stream, const struct event_facts *event);

/* The `outcome` in the reply of `why`. */
const char *delivery_outcome(enum delivery delivery);
/* Appends sentences that describe the verdict. */
void delivery_describe(struct buffer *out, enum delivery delivery,
                       const struct delivery_stream *stream);

/* Appends a time in UTC. */
void delivery_append_time(struct buffer *out, uint64_t wall_ms);
/* Appends the first few of some topics that are joined by LF. */
void delivery_append_topics(struct buffer *out, struct text topics);
bool delivery_selects(struct text selectors, const struct event_facts *event);
