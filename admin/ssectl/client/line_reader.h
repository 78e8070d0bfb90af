/* Splits bytes that arrive in pieces into lines, in time proportional to their length. */
#pragma once

#include "base/util/buffer.h"

#include <sys/types.h>

/* A zeroed struct is an empty reader. The owner must limit line_reader_buffered and free
 * `bytes`. */
struct lines {
    struct buffer bytes;
    size_t taken;    /* bytes already returned to the caller */
    size_t searched; /* bytes after those that are known to contain no LF */
};

/* These two add input, and invalidate any lines taken earlier. line_reader_read makes one read(2)
 * call and returns its result. */
ssize_t lines_read(struct lines *lines, int fd);
void lines_append(struct lines *lines, struct text bytes);

/* Takes the next complete line, without its LF or CRLF. Returns false if there is none yet. */
bool lines_take(struct lines *lines, struct text *line);
/* Takes up to `most` buffered bytes, whether or not they form a line. */
struct text lines_take_bytes(struct lines *lines, size_t most);

static inline size_t lines_waiting(const struct lines *lines)
{
    return lines->bytes.length - lines->taken;
}
