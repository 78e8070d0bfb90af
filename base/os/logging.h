/* Log lines on standard error. One call makes one line, whatever its arguments hold: control
 * characters are escaped. After logging_start no call blocks: lines that the reader has no room
 * for are dropped, and the next line that fits says how many. Safe from any thread. */
#pragma once

#include <stdbool.h>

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

/* `process` names this process in each line, and must outlive it. */
void logging_start(const char *process);
void logging_configure(enum log_level level, bool json);

void logging_write(enum log_level level, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#define logging_debug(...) logging_write(LEVEL_DEBUG, __VA_ARGS__)
#define logging_info(...) logging_write(LEVEL_INFO, __VA_ARGS__)
#define logging_warning(...) logging_write(LEVEL_WARNING, __VA_ARGS__)
#define logging_error(...) logging_write(LEVEL_ERROR, __VA_ARGS__)
