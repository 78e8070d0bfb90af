/* One line from an admin socket, parsed: a call. It borrows from the line, which is left as it
 * was, and from a scratch buffer. Every failure is a bad_request that names the field. */
#pragma once

#include "admin/protocol/json_scanner.h"
#include "base/model/publication.h"

#define CALL_FIELDS(X)              \
    X(CMD, "cmd")                   \
    X(TOPIC, "topic")               \
    X(DATA, "data")                 \
    X(REF, "ref")                   \
    X(EVENT, "event")               \
    X(KEY, "key")                   \
    X(FINAL, "final")               \
    X(FINISH_AFTER, "finish_after") \
    X(ID, "id")                     \
    X(STATE, "state")               \
    X(SUBJECT, "subject")           \
    X(REASON, "reason")             \
    X(PREFIX, "prefix")             \
    X(SORT, "sort")                 \
    X(LIMIT, "limit")               \
    X(AFTER, "after")               \
    X(FOR, "for")

/* clang-format off */
enum call_field {
#define X(symbol, name) FIELD_##symbol,
    CALL_FIELDS(X)
#undef X
    FIELD_COUNT
};
/* clang-format on */

#define FIELD_BIT(symbol) (1u << FIELD_##symbol)

struct call {
    struct scan_value fields[FIELD_COUNT];
    struct text unknown; /* the first name that is no field, or absent */
    char *room;          /* for decoded strings */
    struct error *error;
};

/* Even on failure, `ref` is filled in if it can be found. Later failures go to `problem` too. */
bool call_parse(struct call *call, struct text line, struct buffer *scratch, struct error *error);

/* For a line that cannot be parsed: its `ref` as written, if that stands among the valid members
 * that `piece` begins or ends with. Otherwise absent. */
struct text call_ref_in_head(struct text piece);
struct text call_ref_in_tail(struct text piece);

/* Refuses any field but `cmd`, `ref` and those in `allowed`, and the lack of one in `required`. */
bool call_check_fields(const struct call *call, struct text command, uint32_t allowed,
                       uint32_t required);

/* Read each field once at most. One that is absent or null leaves *out as it was. */
bool call_text(struct call *call, enum call_field field, struct text *out);
bool call_duration(struct call *call, enum call_field field, uint64_t *ms);
/* 1 or more; a larger number than `most` is cut down to it. */
bool call_limit(struct call *call, size_t most, size_t *out);

/* The fields of `publish` or `finish`. `topics` receives the topics. */
bool call_publication(struct call *call, struct publication *out,
                      struct text topics[SELECTORS_MAX]);
