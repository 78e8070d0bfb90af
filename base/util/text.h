/* A text is a pointer and a length that refer to bytes owned by someone else. This file has the
 * operations on texts, and checks for untrusted input. Nothing here allocates. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* A text is not NUL-terminated. It is "absent" if `bytes` is NULL, which differs from empty. */
struct text {
    const char *bytes;
    size_t length;
};

#define TEXT(literal) ((struct text){"" literal, sizeof(literal) - 1})
#define TEXT_ABSENT ((struct text){NULL, 0})
/* The arguments for "%.*s". */
#define TEXT_FORMAT(text) (int)(text).length, ((text).bytes ? (text).bytes : "")

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* Wraps a C string. NULL gives an absent text. */
static inline struct text text_from(const char *string)
{
    return (struct text){string, string ? strlen(string) : 0};
}

/* Returns the text without its first `length` bytes. It must be at least that long. */
static inline struct text text_skip(struct text text, size_t length)
{
    return length ? (struct text){text.bytes + length, text.length - length} : text;
}

static inline bool text_equals(struct text a, struct text b)
{
    return a.length == b.length && (a.length == 0 || memcmp(a.bytes, b.bytes, a.length) == 0);
}

static inline bool text_starts_with(struct text text, struct text prefix)
{
    return text.length >= prefix.length &&
           text_equals((struct text){text.bytes, prefix.length}, prefix);
}

/* Orders by bytes, as memcmp does. A text sorts before any longer one that starts with it. */
static inline int text_compare(struct text a, struct text b)
{
    size_t common = min_u64(a.length, b.length);
    int order = common > 0 ? memcmp(a.bytes, b.bytes, common) : 0;
    return order != 0 ? order : (a.length > b.length) - (a.length < b.length);
}

/* Copies the bytes to `to`, which must have room, and returns the copy. Absent stays absent. */
static inline struct text text_copy(char *to, struct text text)
{
    if (!text.bytes)
        return text;
    memcpy(to, text.bytes, text.length);
    return (struct text){to, text.length};
}

#define DECIMAL_BYTES 20

/* Writes the number's decimal digits at the end of `out`, and returns them. */
static inline struct text text_decimal(uint64_t number, char out[DECIMAL_BYTES])
{
    char *start = out + DECIMAL_BYTES;
    do
        *--start = (char)('0' + number % 10);
    while ((number /= 10) > 0);
    return (struct text){start, (size_t)(out + DECIMAL_BYTES - start)};
}

/* Compares ASCII letters without regard to case. */
bool text_equals_folded(struct text a, struct text b);

/* Drops spaces and tabs from both ends. */
struct text text_trim(struct text text);

/* Moves the text before the next `separator`, or all that is left, from *rest to *part. Returns
 * false once *rest is used up. For example, "a," gives "a", then "", then false. */
bool text_split(struct text *rest, char separator, struct text *part);

/* Parses a decimal number. Returns false if the text is empty, has a non-digit, or overflows. */
bool text_to_u64(struct text text, uint64_t *out);

/* The value of a hexadecimal digit in either case, or -1. */
static inline int hex_value(char digit)
{
    if (digit >= '0' && digit <= '9')
        return digit - '0';
    int lower = digit | 0x20;
    return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

/* The lower-case digit for the lowest four bits. */
static inline char hex_digit(uint64_t number)
{
    return "0123456789abcdef"[number & 0xf];
}

/* The check is strict: it rejects overlong forms, surrogates and values above U+10FFFF. */
bool text_is_utf8(struct text text);

/* Decodes the character at the start of `text`. Returns its length, or 0 if it is not UTF-8. */
size_t text_decode_utf8(struct text text, uint32_t *character);

/* These two know only ASCII. */
static inline bool character_is_letter(char byte)
{
    return (byte | 0x20) >= 'a' && (byte | 0x20) <= 'z';
}

static inline bool character_is_alphanumeric(char byte)
{
    return character_is_letter(byte) || (byte >= '0' && byte <= '9');
}

/* True for the C0 and C1 control characters and for DEL. */
static inline bool character_is_control(uint32_t character)
{
    return character < 0x20 || (character >= 0x7f && character <= 0x9f);
}

/* True for Unicode's line and paragraph separators, and for the characters that change the
 * direction of text (embeddings, overrides and isolates). */
static inline bool character_changes_layout(uint32_t character)
{
    return (character >= 0x2028 && character <= 0x202e) ||
           (character >= 0x2066 && character <= 0x2069);
}

/* True if the text is valid UTF-8 and has no control characters. */
bool text_is_printable(struct text text);
