/* The text/event-stream encoding. Names and ids passed here must not contain a line break. */
#pragma once

#include "base/util/buffer.h"

/* The heartbeat is a comment line with no blank line after it, because a blank line would make some
 * clients fire an empty event. */
#define SSE_HEARTBEAT ":\n"

/* Appends an event: the name unless it is empty, a data field for each line of `data`, the id
 * unless it is empty, and a blank line. The id comes last because some clients, if cut off after an
 * id line, skip that event when they resume. */
void sse_append_event(struct buffer *out, struct text name, struct text data, struct text id);

/* Undoes sse_append_event: appends the data, as a client would get it, to `data`. *name points into
 * `wire`, and is empty for an unnamed event. */
void sse_decode_event(struct text wire, struct text *name, struct buffer *data);

/* Appends a retry field without a blank line, so that it becomes part of the next event. */
void sse_append_retry(struct buffer *out, uint64_t ms);
