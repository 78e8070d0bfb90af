/* A validating JSON scanner that builds no tree: it returns each value as its kind and its original
 * bytes. It neither allocates nor recurses, so any input costs a single pass. */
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
    const char *error; /* after a failure, what is wrong at `at` */
};

struct json_scanner json_scan_start(struct text input);

/* This function and the four after it first skip white space. */
bool json_scan_is_at_end(struct json_scanner *scanner);
/* Consumes `character` and returns true if it comes next. */
bool json_scan_take(struct json_scanner *scanner, char character);
/* Like json_scan_take, but anything else is a failure, which `error` describes. */
bool json_scan_expect(struct json_scanner *scanner, char character, const char *error);
bool json_scan_value(struct json_scanner *scanner, struct json_value *out);
/* Consumes a member's name and the colon after it. */
bool json_scan_name(struct json_scanner *scanner, struct json_value *out);

/* Decodes a string that has been scanned. Without escapes, the result borrows from the input.
 * Otherwise it is written at *decode_space, which must have raw.length bytes free and is advanced
 * past the result. Returns false if the string has an unpaired surrogate. */
bool json_scan_decode_string(struct text raw, char **decode_space, struct text *out);
