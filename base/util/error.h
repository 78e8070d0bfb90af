/* An error: a code for programs and a message for people. */
#pragma once

#include "base/util/buffer.h"

/* The columns are the symbol, the name and the HTTP status. */
#define ERROR_CODES(X)                           \
    X(NONE, "none", 200)                         \
    X(BAD_REQUEST, "bad_request", 400)           \
    X(UNKNOWN_COMMAND, "unknown_command", 400)   \
    X(UNAUTHORIZED, "unauthorized", 401)         \
    X(FORBIDDEN, "forbidden", 403)               \
    X(NOT_FOUND, "not_found", 404)               \
    X(BAD_METHOD, "method_not_allowed", 405)     \
    X(TIMEOUT, "request_timeout", 408)           \
    X(KEY_CONFLICT, "key_conflict", 409)         \
    X(TOPIC_FINISHED, "topic_finished", 409)     \
    X(TOPIC_DELETED, "topic_deleted", 409)       \
    X(TOO_LARGE, "too_large", 413)               \
    X(TARGET_TOO_LONG, "too_large", 414)         \
    X(BAD_ENCODING, "unsupported_encoding", 415) \
    X(RATE_LIMITED, "rate_limited", 429)         \
    X(HEAD_TOO_LARGE, "too_large", 431)          \
    X(STORAGE_FULL, "storage_full", 503)         \
    X(UNAVAILABLE, "unavailable", 503)           \
    X(OUTCOME_UNKNOWN, "outcome_unknown", 503)   \
    X(BAD_CONFIG, "bad_config", 400)             \
    X(RESTART_REQUIRED, "restart_required", 409) \
    X(CONFLICT, "conflict", 409)                 \
    X(GONE, "gone", 410)

enum error_code {
#define X(symbol, name, status) ERROR_##symbol,
    ERROR_CODES(X)
#undef X
    ERROR_CODE_COUNT
};

struct error {
    enum error_code code;
    char message[508];
};

const char *error_code_name(enum error_code code);
int error_code_status(enum error_code code);

/* Always returns false, so that a check can end in `return error_set(...)`. */
bool error_set(struct error *error, enum error_code code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Appends {"code":...,"message":...}, the form in which every interface reports an error. */
void error_append_json(struct buffer *out, const struct error *error);
