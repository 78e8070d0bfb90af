/* One line from an admin socket, parsed: a call. It borrows from the line, which is left as it
 * was, and from a scratch buffer. Every failure is a bad_request that names the field. */
#pragma once

#include "admin/protocol/json_scanner.h"
#include "base/model/publication.h"

#define REQUEST_FIELDS(X)           \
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
enum request_field {
#define X(symbol, name) FIELD_##symbol,
    REQUEST_FIELDS(X)
#undef X
    FIELD_COUNT
};
/* clang-format on */

#define FIELD_BIT(symbol) (1u << FIELD_##symbol)

struct admin_request {
    struct json_value fields[FIELD_COUNT];
    struct text unknown_field; /* the first name that is no field, or absent */
    char *decode_space;        /* for decoded strings */
    struct error *error;
};

/* Even on failure, `ref` is filled in if it can be found. Later failures go to `problem` too. */
bool admin_request_parse(struct admin_request *request, struct text line, struct buffer *scratch,
                         struct error *error);

/* For a line that cannot be parsed: its `ref` as written, if that stands among the valid members
 * that `piece` begins or ends with. Otherwise absent. */
struct text admin_request_ref_at_start(struct text piece);
struct text admin_request_ref_at_end(struct text piece);

/* Refuses any field but `cmd`, `ref` and those in `allowed`, and the lack of one in `required`. */
bool admin_request_check_fields(const struct admin_request *request, struct text command,
                                uint32_t allowed, uint32_t required);

/* Read each field once at most. One that is absent or null leaves *out as it was. */
bool admin_request_text(struct admin_request *request, enum request_field field, struct text *out);
bool admin_request_duration(struct admin_request *request, enum request_field field, uint64_t *ms);
/* 1 or more; a larger number than `most` is cut down to it. */
bool admin_request_limit(struct admin_request *request, size_t max, size_t *out);

/* The fields of `publish` or `finish`. `topics` receives the topics. */
bool admin_request_publication(struct admin_request *request, struct publication *out,
                               struct text topics[SELECTORS_MAX]);
