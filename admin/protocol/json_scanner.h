/* A validating JSON scanner that builds nothing: a value is its kind and its original bytes.
 * It neither allocates nor recurses, so its cost is one pass over the input, whatever that holds.
 */
#pragma once

#include "base/util/text.h"

#define JSON_SCAN_MAX_DEPTH 1024

enum json_kind {
    JSON_KIND_ABSENT,
    JSON_KIND_NULL,
    JSON_KIND_BOOLEAN,
    JSON_KIND_NUMBER,
    JSON_KIND_STRING,
    JSON_KIND_ARRAY,
    JSON_KIND_OBJECT,
};

struct json_value {
    enum json_kind kind;
    struct text raw; /* as written, with its quotes or brackets */
};

struct json_scanner {
    const char *at, *end;
    const char *error; /* after a failure: what is wrong at `at` */
};

struct json_scanner json_scan_start(struct text input);

/* Each of these first passes over white space. */
bool json_scan_is_at_end(struct json_scanner *scanner);
/* Takes `character` if it comes next. */
bool json_scan_take(struct json_scanner *scanner, char character);
/* As json_scan_take, but anything else is a failure, described by `fault`. */
bool json_scan_expect(struct json_scanner *scanner, char character, const char *error);
bool json_scan_value(struct json_scanner *scanner, struct json_value *out);
/* A member's name and its colon. */
bool json_scan_name(struct json_scanner *scanner, struct json_value *out);

/* Decodes a scanned string. The result borrows from the input if there are no escapes; otherwise
 * it is written at *room, which needs raw.length bytes and is moved past it. False for half of a
 * surrogate pair. */
bool json_scan_decode_string(struct text raw, char **decode_space, struct text *out);
