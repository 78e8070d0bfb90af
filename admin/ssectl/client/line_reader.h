/* Splits bytes that arrive in pieces into lines, in time proportional to their length. */
#pragma once

#include "base/util/buffer.h"

#include <sys/types.h>

/* A zeroed struct is an empty reader. The owner must limit line_reader_buffered and free
 * `bytes`. */
struct line_reader {
    struct buffer bytes;
    size_t taken;    /* bytes already returned to the caller */
    size_t searched; /* bytes after those that are known to contain no LF */
};

/* These two add input, and invalidate any lines taken earlier. line_reader_read makes one read(2)
 * call and returns its result. */
ssize_t line_reader_read(struct line_reader *reader, int fd);
void line_reader_append(struct line_reader *reader, struct text bytes);

/* Takes the next complete line, without its LF or CRLF. Returns false if there is none yet. */
bool line_reader_take(struct line_reader *reader, struct text *line);
/* Takes up to `most` buffered bytes, whether or not they form a line. */
struct text line_reader_take_bytes(struct line_reader *reader, size_t most);

static inline size_t line_reader_buffered(const struct line_reader *reader)
{
    return reader->bytes.length - reader->taken;
}
