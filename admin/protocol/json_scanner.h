/* A validating JSON scanner that builds nothing: a value is its kind and its original bytes.
 * It neither allocates nor recurses, so its cost is one pass over the input, whatever that holds.
 */
#pragma once

#include "base/util/text.h"

#define SCAN_MAX_DEPTH 1024

enum scan_kind {
    SCAN_ABSENT,
    SCAN_NULL,
    SCAN_BOOLEAN,
    SCAN_NUMBER,
    SCAN_STRING,
    SCAN_ARRAY,
    SCAN_OBJECT,
};

struct scan_value {
    enum scan_kind kind;
    struct text raw; /* as written, with its quotes or brackets */
};

struct scanner {
    const char *at, *end;
    const char *fault; /* after a failure: what is wrong at `at` */
};

struct scanner scan_start(struct text input);

/* Each of these first passes over white space. */
bool scan_is_at_end(struct scanner *scanner);
/* Takes `character` if it comes next. */
bool scan_take(struct scanner *scanner, char character);
/* As scan_take, but anything else is a failure, described by `fault`. */
bool scan_expect(struct scanner *scanner, char character, const char *fault);
bool scan_value(struct scanner *scanner, struct scan_value *out);
/* A member's name and its colon. */
bool scan_name(struct scanner *scanner, struct scan_value *out);

/* Decodes a scanned string. The result borrows from the input if there are no escapes; otherwise
 * it is written at *room, which needs raw.length bytes and is moved past it. False for half of a
 * surrogate pair. */
bool scan_decode_string(struct text raw, char **room, struct text *out);
