/* Implements envelope=json: rewrites a stored event so that its data is
 * {"topic":TOPIC,"data":STRING}.
 *
 * It works in pieces, straight from the log's bytes, so a large event is never copied whole. */
#pragma once

#include "base/util/buffer.h"

/* Appends up to `room` bytes of the rewritten event. `wire` must come from sse_append_event, and
 * have an id. *progress starts at 0, and is passed unchanged to the next call. Returns true once
 * the last byte is appended. With 64 bytes of room it always makes progress, unless `out` has
 * failed. */
bool json_envelope_append(struct buffer *out, struct text wire, struct text topic, size_t room,
                          size_t *progress);
