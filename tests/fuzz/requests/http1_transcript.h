/* Drives the HTTP/1 parser as a connection does, and writes down all that it reports, so that
 * different ways of splitting one input can be compared. For the unit test and the fuzzer. */
#pragma once

#include "base/util/buffer.h"
#include "worker/http/h1/parse.h"

#define TRANSCRIPT_HEAD_BYTES 256
#define TRANSCRIPT_BODY_BYTES 64

struct arrival {
    struct text unread; /* has arrived, and is not consumed */
    size_t to_come;
    uint32_t seed;
    size_t largest_read;
};

static inline bool transcript_receive(struct arrival *input)
{
    input->seed = input->seed * 1664525 + 1013904223;
    size_t size = input->largest_read == SIZE_MAX ? input->to_come
                                                  : 1 + (input->seed >> 16) % input->largest_read;
    size = size < input->to_come ? size : input->to_come;
    input->unread.length += size;
    input->to_come -= size;
    return size > 0;
}

static inline enum h1_progress transcript_head(struct arrival *input, struct h1_head *head,
                                               struct error *error, struct buffer *out)
{
    uint32_t scanned = 0;
    enum h1_progress progress;
    do
        progress = h1_parse_head(input->unread, TRANSCRIPT_HEAD_BYTES, &scanned, head, error);
    while (progress == H1_MORE && transcript_receive(input));
    if (progress != H1_DONE)
        return progress;
    input->unread = text_skip(input->unread, head->length);
    const struct request *request = &head->request;
    buffer_printf(out, "%.*s %.*s%s%s%s", TEXT_FORMAT(request->method),
                  TEXT_FORMAT(request->target), head->is_http10 ? " 1.0" : "",
                  head->keep_alive ? "" : " close", head->expects_continue ? " continue" : "");
    for (size_t i = 0; i < request->last_event_ids.count; i++)
        buffer_printf(out, " id=%.*s", TEXT_FORMAT(request->last_event_ids.values[i]));
    return progress;
}

static inline enum h1_progress transcript_body(struct arrival *input, const struct h1_head *head,
                                               struct error *error, struct buffer *out)
{
    struct h1_body body;
    h1_body_start(&body, head);
    buffer_append_text(out, TEXT(" <"));
    enum h1_progress progress;
    do {
        struct text piece;
        progress = h1_parse_body(&body, &input->unread, TRANSCRIPT_BODY_BYTES, &piece, error);
        buffer_append_text(out, piece);
    } while (progress == H1_MORE && (input->unread.length > 0 || transcript_receive(input)));
    if (progress == H1_DONE)
        buffer_append_text(out, TEXT("> "));
    return progress;
}

/* Reads come in sizes from 1 to `largest_read`, chosen by `seed`; SIZE_MAX gives a single read. */
static inline void h1_transcript(struct text bytes, size_t largest_read, uint32_t seed,
                                 struct buffer *out)
{
    struct arrival input = {{bytes.bytes, 0}, bytes.length, seed, largest_read};
    struct error error;
    enum h1_progress progress = H1_DONE;
    buffer_clear(out);
    while (progress == H1_DONE && input.unread.length + input.to_come > 0) {
        struct h1_head head;
        progress = transcript_head(&input, &head, &error, out);
        if (progress == H1_DONE)
            progress = transcript_body(&input, &head, &error, out);
    }
    if (progress == H1_MORE)
        buffer_append_text(out, TEXT("..."));
    if (progress == H1_REFUSED)
        buffer_printf(out, "!%d %s", error_code_status(error.code), error.message);
}
