/* Splits the input of one admin connection into lines. A line that is too long is discarded as it
 * arrives, except for its first and last LINE_READER_KEPT_BYTES, which probably hold its `ref`. All
 * zeros is an empty reader. */
#pragma once

#include "base/util/buffer.h"

#define LINE_READER_READ_BYTES (64u << 10)
#define LINE_READER_KEPT_BYTES ((size_t)4096)

struct line_reader {
    struct buffer bytes;
    size_t start;      /* the offset of the first line not yet consumed */
    size_t searched;   /* this many bytes of that line are known to hold no LF */
    bool is_truncated; /* the middle of that line has been discarded */
    bool has_ended;    /* no more input will arrive */
};

struct line {
    /* Without the LF. If it is truncated, only the LINE_READER_KEPT_BYTES at each end are
     * meaningful. */
    struct text text;
    bool is_truncated;
};

/* Reads from the socket once. Call it only after line_reader_peek has returned false. */
void line_reader_read(struct line_reader *reader, int fd, size_t max_line_bytes);

/* Treats the unfinished line as too long, and frees its memory. Call it only after line_reader_peek
 * has returned false. */
void line_reader_discard_line(struct line_reader *reader);
/* Frees the buffer if it is empty. */
void line_reader_shrink(struct line_reader *reader);

/* Gives the next complete line without consuming it, or returns false. The line is valid until it
 * is consumed or the next read. The last line of the input needs no LF. */
bool line_reader_peek(struct line_reader *reader, struct line *out);
void line_reader_consume(struct line_reader *reader, struct line line);
