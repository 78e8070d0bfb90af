/* As much of an HTTP/1.1 response as the load needs: the head, and chunked framing. No I/O. */
#pragma once

#include "base/util/text.h"

struct response_head {
    size_t length; /* the blank line included */
    uint64_t status;
    uint64_t content_length; /* 0 if none is given */
    bool chunked;
};

/* False if `bytes` does not hold a whole head yet. Fails the run on a malformed one. */
bool response_parse_head(struct text bytes, struct response_head *out);

/* All zeros is the start of a body. */
struct response_chunks {
    uint64_t remaining; /* of the chunk's data; or the size so far, while its line is read */
    bool in_data;
};

/* Takes framing from *bytes, then as much of one chunk's data as is there, and returns that. */
struct text response_take_chunk(struct response_chunks *chunks, struct text *bytes);
