/* A request is one line of JSON from an admin socket, parsed into its fields. It borrows from the
 * line, which it does not modify, and from a scratch buffer. A function that rejects a field sets a
 * bad_request error that names the field. */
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
    X(FIRST, "first")               \
    X(TTL, "ttl")                   \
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
    struct text unknown_field; /* the first name that is not a known field, or absent */
    char *decode_space;        /* where the next decoded string goes */
    struct error *error;
};

/* Parses a line. Even on failure, the `ref` field is filled in if it can be found. The functions
 * below report their failures in the same `error`. */
bool admin_request_parse(struct admin_request *request, struct text line, struct buffer *scratch,
                         struct error *error);

/* Find the `ref` of a line that cannot be parsed, so that the error reply can carry it. They return
 * it as written if it is among the valid members at the start, or at the end, of `piece`. Otherwise
 * they return an absent text. */
struct text admin_request_ref_at_start(struct text piece);
struct text admin_request_ref_at_end(struct text piece);

/* Fails if the request has a field other than `cmd`, `ref` and those in `allowed`, or lacks one of
 * those in `required`. */
bool admin_request_check_fields(const struct admin_request *request, struct text command,
                                uint32_t allowed, uint32_t required);

/* Read each field at most once, because the scratch buffer has room to decode it only once. A field
 * that is absent or null leaves the output unchanged. */
bool admin_request_text(struct admin_request *request, enum request_field field, struct text *out);
bool admin_request_duration(struct admin_request *request, enum request_field field, uint64_t *ms);
/* Reads `limit`, which must be 1 or more. A value above `max` is reduced to `max`. */
bool admin_request_limit(struct admin_request *request, size_t max, size_t *out);

/* Reads the fields of `publish`, `finish`, `touch` or `delete`. `topics` is the storage for
 * out->topics. */
bool admin_request_publication(struct admin_request *request, struct publication *out,
                               struct text topics[SELECTORS_MAX]);
