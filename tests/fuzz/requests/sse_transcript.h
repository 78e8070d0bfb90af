/* Runs the SSE parser over a body, and writes down all that it reports. The unit test and the
 * fuzzer share it. */
#pragma once

#include "base/model/sse_parser.h"

static inline void sse_note_event(struct buffer *out, const struct sse_event *event)
{
    buffer_append_text(out, TEXT("["));
    buffer_append_text(out, event->name);
    buffer_append_text(out, TEXT("|"));
    buffer_append_text(out, event->data);
    buffer_append_text(out, TEXT("]"));
}

/* Feeds pieces of `piece_bytes`, after a first one of `first_bytes`. The transcript has [NAME|DATA]
 * for each event, and then the code of a failure, or "cut" for a body that is incomplete. Returns
 * the most memory that the parser held. */
static inline size_t sse_transcript(struct sse_parser parser, struct text body, size_t first_bytes,
                                    size_t piece_bytes, struct buffer *out)
{
    struct sse_event event;
    struct error error;
    enum sse_parse result = SSE_PARSE_MORE;
    size_t most_bytes = 0;
    buffer_clear(out);
    for (size_t size = first_bytes; body.length > 0 && result != SSE_PARSE_FAILED;
         size = piece_bytes) {
        struct text piece = {body.bytes, min_u64(size, body.length)};
        body = text_skip(body, piece.length);
        while ((result = sse_parser_next(&parser, &piece, &event, &error)) == SSE_PARSE_EVENT)
            sse_note_event(out, &event);
        most_bytes = max_u64(most_bytes, parser.name.capacity + parser.data.capacity);
    }
    if (result != SSE_PARSE_FAILED &&
        (result = sse_parser_last(&parser, &event, &error)) == SSE_PARSE_EVENT)
        sse_note_event(out, &event);
    if (result == SSE_PARSE_FAILED)
        buffer_append_text(out, text_from(error_code_name(error.code)));
    else if (!sse_parser_check_complete(&parser, false, &error))
        buffer_append_text(out, TEXT("cut"));
    sse_parser_free(&parser);
    return most_bytes;
}
