/* Splits a body into events, however its bytes are divided into pieces. It does no I/O, and holds
 * at most one event.
 *
 * An event stream is read as the HTML standard describes in "Interpreting an event stream", except
 * that `id` and `retry` are ignored and that invalid UTF-8 is passed on unchanged. */
#pragma once

#include "base/util/error.h"

enum split {
    SPLIT_NONE,
    SPLIT_SSE,
    SPLIT_LINES, /* each line, which ends with LF or CRLF, is the data of an unnamed event */
};

/* Set the first three members and zero the rest. */
struct sse_parser {
    enum split split;
    size_t max_data_bytes;
    struct text until; /* the name or data of an event that a complete body has; may be absent */

    uint64_t count; /* of the events that were returned */
    struct buffer name, data;
    char field[8]; /* the start of the current line, with room for a byte order mark */
    uint8_t field_length;
    uint8_t state;
    struct buffer *value; /* where the rest of the line goes; NULL if it is skipped */
    bool is_past_first_line, is_after_cr, has_data, was_returned, has_seen_until;
};

/* The texts are valid until the next call. The name is absent for an unnamed event. */
struct sse_event {
    struct text name, data;
};

enum sse_parse {
    SSE_PARSE_MORE, /* all of the input was consumed */
    SSE_PARSE_EVENT,
    SSE_PARSE_FAILED, /* too_large, bad_request or unavailable; only sse_parser_free may follow */
};

/* Consumes *input up to the end of the next event. */
enum sse_parse sse_parser_next(struct sse_parser *parser, struct text *input, struct sse_event *out,
                               struct error *error);

/* At the end of the body, returns a last line that has no line end, if there is one. */
enum sse_parse sse_parser_last(struct sse_parser *parser, struct sse_event *out,
                               struct error *error);

/* After sse_parser_last, fails with bad_request if the body looks cut off: it ended inside an
 * event, it lacked `until`, or it had no event although `needs_event` is set. */
bool sse_parser_check_complete(const struct sse_parser *parser, bool needs_event,
                               struct error *error);

void sse_parser_free(struct sse_parser *parser);
