/* Decodes a text/event-stream, however its bytes are split. It does no I/O. */
#pragma once

#include "admin/ssectl/client/line_reader.h"

#define SSE_DECODER_ID_BYTES 256

/* Initialise it to zero. */
struct sse_decoder {
    /* The event that sse_decoder_next last found. The name is empty for an unnamed event. */
    struct buffer name, data;

    char last_id[SSE_DECODER_ID_BYTES]; /* the id of the last complete event that had one, or "" */
    uint64_t retry_ms;                  /* 0 until the server sends a retry field */

    struct line_reader input;
    char pending_id[SSE_DECODER_ID_BYTES];
    bool has_data, delivered;
};

/* Adds input. Returns false if an event is far larger than any that the broker sends, or if memory
 * ran out. */
bool sse_decoder_feed(struct sse_decoder *decoder, struct text bytes);
/* Returns true if another complete event is now in `name` and `data`. */
bool sse_decoder_next(struct sse_decoder *decoder);

/* Discards a partial event and frees the memory, but keeps `last_id` and `retry_ms`. */
void sse_decoder_reset(struct sse_decoder *decoder);
