/* Rewrites an encoded event so that its data is {"topic":TOPIC,"data":STRING}.
 *
 * It works piece by piece from the log's own bytes, so a large event is never held whole. */
#pragma once

#include "base/util/buffer.h"

/* Appends up to `room` bytes of the rewritten `wire`, which sse_append_event made, with an id.
 * *progress starts at 0 and means nothing to the caller. True once the last byte is appended.
 * With 64 bytes of room it always advances, unless `out` has failed. */
bool json_envelope_append(struct buffer *out, struct text wire, struct text topic, size_t room,
                          size_t *progress);
