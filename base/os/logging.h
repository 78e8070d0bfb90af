/* Writes log lines to standard error. Each call writes exactly one line, because control characters
 * are escaped. After logging_start no call blocks: if the reader is too slow, lines are dropped,
 * and their number is logged once there is room. Any thread may log, and logging allocates no
 * memory. */
#pragma once

#include "base/util/text.h"

#define LOG_LEVELS(X)        \
    X(DEBUG, "debug", 7)     \
    X(INFO, "info", 6)       \
    X(WARNING, "warning", 4) \
    X(ERROR, "error", 3)

enum log_level {
#define X(symbol, name, priority) LEVEL_##symbol,
    LOG_LEVELS(X)
#undef X
};

/* `process` is the name shown in each line. The string is not copied, so it must stay valid. */
void logging_start(const char *process);
void logging_configure(enum log_level level, bool json);

void logging_write(enum log_level level, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

struct log_field {
    const char *name;
    enum {
        LOG_FIELD_NUMBER,
        LOG_FIELD_TEXT,
        LOG_FIELD_LINES, /* texts joined by LF, which are written as an array */
    } kind;
    uint64_t number;
    struct text text; /* a field whose text is empty is left out */
};

/* The fields become members of a JSON line, or `name=value` after the message of a text line. The
 * last ones are left out if the line would be too long. */
void logging_write_fields(enum log_level level, const char *message, const struct log_field *fields,
                          size_t count);

/* Returns how many lines were ever dropped. Also logs the recent drops, if there is room now. */
uint64_t logging_count_dropped(void);

#define logging_debug(...) logging_write(LEVEL_DEBUG, __VA_ARGS__)
#define logging_info(...) logging_write(LEVEL_INFO, __VA_ARGS__)
#define logging_warning(...) logging_write(LEVEL_WARNING, __VA_ARGS__)
#define logging_error(...) logging_write(LEVEL_ERROR, __VA_ARGS__)
