/* The content of a RELAY message: the next steps of one `split` request. The master carries them
 * out in order, and skips the rest after one that is refused, so that an answer has no holes. */
#pragma once

#include "base/model/publication.h"
#include "base/model/sse_parser.h"

/* What follows the batch's events. */
enum relay_step {
    RELAY_CONTINUE, /* nothing */
    RELAY_OPEN,     /* make the topics known */
    RELAY_TOUCH,    /* restart their timers */
    RELAY_FINISH,
    RELAY_ABANDON, /* this one is carried out even after a refusal */
};

struct relay_batch {
    struct text publication; /* what all the events have in common; see publication_encode */
    uint64_t first_number;   /* of the first event within the body, counted from 1 */
    uint64_t timer_ms;       /* the finish_after of RELAY_OPEN and RELAY_TOUCH; 0 for none */
    enum relay_step step;
    struct text events; /* see relay_batch_append_event */
};

/* The events are encoded last and without a length, so the caller may append more afterwards. */
void relay_batch_encode(const struct relay_batch *batch, struct buffer *out);
void relay_batch_append_event(struct buffer *out, const struct sse_event *event);

/* Returns false if the batch or one of its events is malformed. The texts point into `encoded`. */
bool relay_batch_decode(struct text encoded, struct relay_batch *out);
/* Moves the first of *events to *out. Returns false if there is none. */
bool relay_batch_take_event(struct text *events, struct sse_event *out);
