/* The types that describe the fields of a command's request and of its reply. */
#pragma once

#include "base/util/text.h"

/* Every name that a request's field can have. table.c says which command takes which. */
#define REQUEST_FIELDS(X)           \
    X(CMD, "cmd")                   \
    X(TOPIC, "topic")               \
    X(DATA, "data")                 \
    X(REF, "ref")                   \
    X(EVENT, "event")               \
    X(KEY, "key")                   \
    X(FINAL, "final")               \
    X(ABANDONED, "abandoned")       \
    X(FINISH_AFTER, "finish_after") \
    X(FIRST, "first")               \
    X(TTL, "ttl")                   \
    X(ID, "id")                     \
    X(STATE, "state")               \
    X(SUBJECT, "subject")           \
    X(DIR, "dir")                   \
    X(REASON, "reason")             \
    X(PREFIX, "prefix")             \
    X(SEARCH, "search")             \
    X(BY_PREFIX, "by_prefix")       \
    X(CODE, "code")                 \
    X(SORT, "sort")                 \
    X(LIMIT, "limit")               \
    X(AFTER, "after")               \
    X(SINCE, "since")               \
    X(REVERSE, "reverse")           \
    X(FOR, "for")

/* clang-format off */
enum request_field {
#define X(symbol, name) FIELD_##symbol,
    REQUEST_FIELDS(X)
#undef X
    FIELD_COUNT
};
/* clang-format on */

#define FIELD_BIT(symbol) (1u << FIELD_##symbol)
_Static_assert(FIELD_COUNT <= 32, "a set of fields is a uint32_t");

/* The columns are the symbol, and the name by which the manuals' generator knows the type. */
#define VALUE_TYPES(X)                                                             \
    X(TEXT, "text")                                                                \
    X(TEXTS, "texts") /* an array of strings; a request may also give one alone */ \
    X(FLAG, "flag")                                                                \
    X(COUNT, "count") /* a whole number; in a request, at least 1 */               \
    X(NUMBER, "number")                                                            \
    X(DURATION, "duration")                                                        \
    X(TIME, "time") /* RFC 3339 */                                                 \
    X(JSON, "json") /* any value */                                                \
    X(OBJECT, "object")                                                            \
    X(OBJECTS, "objects")

enum value_type {
#define X(symbol, name) VALUE_##symbol,
    VALUE_TYPES(X)
#undef X
};

struct field_spec {
    enum request_field field;
    enum value_type type;
    const char *placeholder; /* stands for the value in ssectl's help; NULL for a flag */
    const char *help;        /* NULL ends a list of fields */
    const char *choices;     /* the allowed values, each followed by a space; NULL allows any */
    bool is_required;
};

struct reply_field {
    const char *name; /* NULL ends a list of fields */
    enum value_type type;
    const char *help;
    bool is_optional, is_nullable;
    const struct reply_field *members; /* of an object; NULL if they are not described */
};

extern const struct text request_field_names[FIELD_COUNT];
