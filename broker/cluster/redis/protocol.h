/* The parts of the Redis protocol (RESP 2) that hiredis cannot do for us: building a command's
 * arguments in several lists, skipping the end of a reply that is too large, and reading a reply in
 * place with no allocation for each value. No I/O. */
#pragma once

#include "base/util/buffer.h"

/* Encoded arguments of a command. A zeroed struct is empty. Check bytes.failed before use. */
struct redis_arguments {
    struct buffer bytes;
    size_t count;
};

/* Adds one argument, which is `prefix` followed by `text`. */
void redis_arguments_add_joined(struct redis_arguments *arguments, struct text prefix,
                                struct text text);
void redis_arguments_add(struct redis_arguments *arguments, struct text text);
void redis_arguments_add_number(struct redis_arguments *arguments, uint64_t number);
/* Empties the list. It keeps its memory unless that is large. */
void redis_arguments_clear(struct redis_arguments *arguments);

/* Finds where a reply ends, without storing it. A zeroed struct is at the start of a reply. */
struct redis_scanner {
    uint64_t values_left; /* after the current one */
    uint64_t bytes_left;  /* of the current string, with its line break */
    uint64_t number;      /* the digits of the current line so far */
    char type;            /* the first byte of the current line; 0 between lines */
    bool is_null;
};

enum redis_scan {
    REDIS_SCAN_MORE,
    REDIS_SCAN_COMPLETE, /* the scanner is at the start of the next reply */
    REDIS_SCAN_MALFORMED,
};

/* Removes from *input the bytes that belong to the current reply. */
enum redis_scan redis_scanner_feed(struct redis_scanner *scanner, struct text *input);

/* These take one value from the start of *rest. They return false if it has another type, or is
 * null or incomplete. An array's elements follow it. */
bool redis_take_array(struct text *rest, uint64_t *count);
bool redis_take_string(struct text *rest, struct text *out);
