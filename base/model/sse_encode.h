/* The text/event-stream encoding. Callers pass names and ids that hold no line break. */
#pragma once

#include "base/util/buffer.h"

/* A bare comment line: with a blank line after it, some clients would fire an empty event. */
#define SSE_HEARTBEAT ":\n"

/* The name, if not empty; a data line for each line of `data`; the id, if not empty; a blank line.
 * The id is last because some clients that are cut off after an id line skip that event. */
void sse_append_event(struct buffer *out, struct text name, struct text data, struct text id);

/* A line that joins whatever event follows it. */
void sse_append_retry(struct buffer *out, uint64_t ms);
