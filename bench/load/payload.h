/* An event's data, which carries all that a subscriber needs to check it:
 *
 *     topic (8 hex digits) | sequence (8) | time sent (16) | filler, up to the event's size */
#pragma once

#include "base/util/buffer.h"

struct payload {
    uint32_t topic;
    uint32_t sequence; /* within the topic, from 0 */
    uint64_t sent_us;  /* monotonic, so it compares across processes */
};

void payload_append(struct buffer *out, const struct payload *payload, size_t bytes);

/* False unless `data` is what payload_append writes for this size. */
bool payload_parse(struct text data, size_t bytes, struct payload *out);
