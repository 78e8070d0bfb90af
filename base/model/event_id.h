/* An event id is `<epoch>-<number>`, with the epoch in hexadecimal and the number in decimal.
 *
 * A single node picks a random epoch below FIRST_CLUSTER_EPOCH at each start. A cluster's epochs
 * come from Redis. They are larger than any single node's, and each is larger than the one
 * before. */
#pragma once

#include "base/util/text.h"

#define EVENT_ID_BYTES 40
/* Where an id must be an IRI, as on the Mercure hub, it has this in front. */
#define EVENT_ID_URN_PREFIX "urn:sse-broker:"
#define FIRST_CLUSTER_EPOCH (UINT64_C(1) << 48)

struct event_id {
    uint64_t epoch; /* 0 means that there is no id */
    uint64_t number;
};

/* Writes the id and a NUL. Returns the length without the NUL. */
size_t event_id_format(struct event_id id, char out[EVENT_ID_BYTES]);

/* Accepts only the exact form that event_id_format writes. */
bool event_id_parse(struct text text, struct event_id *out);

/* Picks a single node's epoch. Returns false, with errno set, if the kernel gave no random
 * bytes. */
bool event_id_random_epoch(uint64_t *epoch);

static inline bool event_id_is_before(struct event_id a, struct event_id b)
{
    return a.epoch != b.epoch ? a.epoch < b.epoch : a.number < b.number;
}

static inline bool event_id_equals(struct event_id a, struct event_id b)
{
    return a.epoch == b.epoch && a.number == b.number;
}
