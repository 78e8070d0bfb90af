/* Event ids: `<epoch>-<number>`, in hexadecimal and decimal.
 *
 * A single node draws a random epoch at each start. A cluster's epochs come from Redis; they are
 * larger than any of those, and each is larger than the one before. */
#pragma once

#include "base/util/text.h"

#define EVENT_ID_BYTES 40
#define FIRST_CLUSTER_EPOCH (UINT64_C(1) << 48)

struct event_id {
    uint64_t epoch; /* 0: no id */
    uint64_t number;
};

/* Returns the length, without the NUL that follows. */
size_t event_id_format(struct event_id id, char out[EVENT_ID_BYTES]);

/* Takes only what event_id_format gives. */
bool event_id_parse(struct text text, struct event_id *out);

/* False, with errno set, if the kernel gave no random bytes. */
bool event_id_draw_epoch(uint64_t *epoch);

static inline bool event_id_is_before(struct event_id a, struct event_id b)
{
    return a.epoch != b.epoch ? a.epoch < b.epoch : a.number < b.number;
}

static inline bool event_id_equals(struct event_id a, struct event_id b)
{
    return a.epoch == b.epoch && a.number == b.number;
}
