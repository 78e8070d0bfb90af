/* Formats text and numbers for people to read. All text from outside must pass through
 * format_escaped before it reaches a terminal. */
#pragma once

#include "base/util/buffer.h"

/* Sets the locale by which widths are measured. Call it once, before any other function here. */
void format_init(void);

/* Appends as much of `text` as fits in `columns`, and returns the columns used. Control characters,
 * marks that reorder text and bad UTF-8 become visible escapes, such as \x1b. */
size_t format_escaped(struct buffer *out, struct text text, size_t columns);
size_t format_width(struct text text);

/* A short string, returned by value so that it can be an argument to printf. */
struct short_text {
    char text[32];
};

struct short_text format_number(uint64_t number); /* 12345 */
struct short_text format_count(uint64_t count);   /* 12,345 */
struct short_text format_rate(double per_second); /* 0.5, 120, 34.5k */
struct short_text format_bytes(uint64_t bytes);   /* 1.5MiB */
struct short_text format_duration(uint64_t ms);   /* 250ms, 4.2s, 3m05s, 2d04h */
struct short_text format_time(uint64_t wall_ms);  /* 23:59:07, in local time */
/* 2026-01-31T23:59:07.250Z, which is RFC 3339. */
struct short_text format_date_time(uint64_t wall_ms);

static inline const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

/* Prints "ssectl: " and the message, escaped, as one line on standard error. */
void print_error(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Writes the bytes, unescaped, and a newline to standard output. */
void print_line(struct text line);
