/* The wire format of /events: the stored events, and the broker.* control events around them. */
#pragma once

#include "worker/history/encoder.h"

/* The subscriber's parameters that choose the format. */
struct events_format {
    bool control;     /* false for control=off, which sends no broker.* event */
    bool ping_events; /* heartbeat=event; it has no effect without `control` */
    bool envelope;    /* envelope=json */
};

/* The result is static, so a stream needs no memory for its encoder. */
const struct encoder *events_encoder(struct events_format format);
