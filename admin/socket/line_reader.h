/* The lines that one admin client sends. A line that is too long is thrown away as it arrives, but
 * for its two ends, where its `ref` is likely to be. All zeros is an empty inlet. */
#pragma once

#include "base/util/buffer.h"

#define INLET_READ_BYTES (64u << 10)
#define INLET_END_BYTES ((size_t)4096)

struct inlet {
    struct buffer bytes;
    size_t start;    /* of the first line that has not been taken */
    size_t searched; /* so many bytes of it hold no line end */
    bool is_cut;     /* its middle has been thrown away */
    bool has_ended;  /* nothing more will come */
};

struct line {
    struct text text; /* without the LF. If it is cut, only each end's INLET_END_BYTES are sound */
    bool is_cut;
};

/* Reads once. Call it only after inlet_peek has returned false. */
void inlet_read(struct inlet *inlet, int fd, size_t max_line_bytes);

/* The next line, which lasts until the next read. The last one needs no LF. */
bool inlet_peek(struct inlet *inlet, struct line *out);
void inlet_take(struct inlet *inlet, struct line line);
