/* A strict HTTP/1.0 and 1.1 request parser. It does no I/O and allocates nothing, and its result
 * does not depend on how the input is split. */
#pragma once

#include "worker/http/request.h"

enum h1_progress {
    H1_MORE, /* call again with more input */
    H1_DONE,
    H1_REFUSED, /* send the error, then close: the next request cannot be found */
};

struct h1_head {
    struct request request;
    size_t length; /* of the head, with its blank line */
    bool is_http10;
    bool keep_alive;
    bool expects_continue;
    bool chunked;
    uint64_t content_length; /* 0 if none was given */
};

/* `input` is all that has been received of this request so far, and may include later requests.
 * *scanned is 0 at first; it records how far earlier calls got, so that no byte is scanned
 * twice. */
enum h1_progress h1_parse_head(struct text input, size_t max_bytes, uint32_t *scanned,
                               struct h1_head *out, struct error *error);

/* True if `input` holds nothing but the line breaks that may come before a request. */
bool h1_is_before_request(struct text input);

/* The state of looking for the Origin header in a head that has been refused. All zero at first. */
struct h1_origin_search {
    size_t consumed;
    bool at_line_start;
};

/* Consumes from *input, which starts as the refused head. Returns true when the search is over,
 * with *origin absent if the head has none. Otherwise it leaves at most the start of one short line
 * in *input; call again with that and what follows it. */
bool h1_find_origin(struct h1_origin_search *search, struct text *input, struct text *origin);

/* The state of parsing a body. Only the parser uses the fields. */
struct h1_body {
    uint64_t left;     /* of the body, or of this chunk */
    uint64_t total;    /* data bytes announced so far */
    uint32_t overhead; /* bytes of this chunk's size line, or of the trailers */
    uint8_t phase;
};

void h1_body_start(struct h1_body *body, const struct h1_head *head);

/* Consumes from *input, up to the end of the body or of one run of data. *piece borrows that data,
 * and may be empty. After H1_MORE, call again while *input is not empty. An empty body is done at
 * the first call, even with no input. A body over `max_bytes` is refused as too_large as soon as
 * its size is announced. */
enum h1_progress h1_parse_body(struct h1_body *body, struct text *input, uint64_t max_bytes,
                               struct text *piece, struct error *error);
