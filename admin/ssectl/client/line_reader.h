/* Cuts bytes that arrive in pieces into lines, in time proportional to their length. */
#pragma once

#include "base/util/buffer.h"

#include <sys/types.h>

/* All zeros is empty. The owner bounds lines_waiting, and frees `bytes`. */
struct lines {
    struct buffer bytes;
    size_t taken;    /* bytes already handed out */
    size_t searched; /* bytes after those that are known to hold no LF */
};

/* These two invalidate the lines taken before. lines_read is one read(2), with its result. */
ssize_t lines_read(struct lines *lines, int fd);
void lines_append(struct lines *lines, struct text bytes);

/* The next whole line, without its LF or CRLF. */
bool lines_take(struct lines *lines, struct text *line);
/* Up to `most` of the bytes that wait, whatever they are. */
struct text lines_take_bytes(struct lines *lines, size_t most);

static inline size_t lines_waiting(const struct lines *lines)
{
    return lines->bytes.length - lines->taken;
}
