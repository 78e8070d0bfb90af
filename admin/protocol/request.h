/* A request is one JSON object from an admin socket or the HTTP API, parsed into its fields. It
 * borrows from the line, which it does not modify, and from a scratch buffer. A function that
 * rejects a field sets a bad_request error that names the field. */
#pragma once

#include "base/commands/table.h"
#include "base/model/publication.h"
#include "base/util/json_scanner.h"

struct caller;

struct admin_request {
    struct json_value fields[FIELD_COUNT];
    /* The FIELD_BIT of each field that has a value. A null counts as a value only in `data`. */
    uint32_t given;
    struct text unknown_field; /* the first name that is not a known field, or absent */
    char *decode_space;        /* where the next decoded string goes */
    struct error *error;

    /* These are set only for the HTTP API, and are valid only until the command has started. */
    const struct caller *caller; /* see access.h */
    struct text default_key;     /* the Idempotency-Key header */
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

/* Returns the request's command, or NULL on failure. If `name` is not absent, it names the command,
 * and `cmd` may be left out. */
const struct command_spec *admin_request_command(struct admin_request *request, struct text name);
/* Fails if the request has a field that the command does not take, or lacks a required one. */
bool admin_request_check_fields(const struct admin_request *request,
                                const struct command_spec *spec);

/* Read each field at most once, because the scratch buffer has room to decode it only once. A field
 * that is absent or null leaves the output unchanged. */
bool admin_request_text(struct admin_request *request, enum request_field field, struct text *out);
bool admin_request_duration(struct admin_request *request, enum request_field field, uint64_t *ms);
bool admin_request_flag(const struct admin_request *request, enum request_field field, bool *out);
/* Reads `topic`, which is a string or an array of them. *count must start at 0. */
bool admin_request_topics(struct admin_request *request, struct text topics[SELECTORS_MAX],
                          size_t *count);
/* Reads `limit`, which must be 1 or more. A value above `max` is reduced to `max`. */
bool admin_request_limit(struct admin_request *request, size_t max, size_t *out);
/* Sets the error for an `after` that is not a valid cursor. Always returns false. */
bool admin_request_refuse_cursor(struct error *error);

/* Reads the fields of `publish`, `finish`, `touch` or `delete`. `topics` is the storage for
 * out->topics. */
bool admin_request_publication(struct admin_request *request, struct publication *out,
                               struct text topics[SELECTORS_MAX]);
