/* The lines that one admin client sends. A line that is too long is thrown away as it arrives, but
 * for its two ends, where its `ref` is likely to be. All zeros is an empty inlet. */
#pragma once

#include "base/util/buffer.h"

#define LINE_READER_READ_BYTES (64u << 10)
#define LINE_READER_KEPT_BYTES ((size_t)4096)

struct line_reader {
    struct buffer bytes;
    size_t start;      /* of the first line that has not been taken */
    size_t searched;   /* so many bytes of it hold no line end */
    bool is_truncated; /* its middle has been thrown away */
    bool has_ended;    /* nothing more will come */
};

struct line {
    struct text
        text; /* without the LF. If it is cut, only each end's LINE_READER_KEPT_BYTES are sound */
    bool is_truncated;
};

/* Reads once. Call it only after line_reader_peek has returned false. */
void line_reader_read(struct line_reader *reader, int fd, size_t max_line_bytes);

/* The next line, which lasts until the next read. The last one needs no LF. */
bool line_reader_peek(struct line_reader *reader, struct line *out);
void line_reader_consume(struct line_reader *reader, struct line line);
