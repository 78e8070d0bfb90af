/* A growable byte buffer. A zeroed struct is empty. It has no size limit, so its owner must enforce
 * one.
 *
 * A failed allocation sets `failed`, and later appends do nothing. A caller may therefore append
 * many pieces and check once. */
#pragma once

#include "base/util/text.h"

struct buffer {
    char *bytes;
    size_t length;
    size_t capacity;
    bool failed;
};

/* Reallocates the buffer. This is the slow path of buffer_reserve; call that instead. */
char *buffer_grow(struct buffer *buffer, size_t more);

/* Makes room for `more` bytes and returns where they go, or NULL. Does not change `length`. */
static inline char *buffer_reserve(struct buffer *buffer, size_t more)
{
    if (buffer->failed)
        return NULL;
    if (buffer->bytes && more <= buffer->capacity - buffer->length)
        return buffer->bytes + buffer->length;
    return buffer_grow(buffer, more);
}

static inline void buffer_append(struct buffer *buffer, const void *bytes, size_t length)
{
    char *to = length > 0 ? buffer_reserve(buffer, length) : NULL;
    if (to) {
        memcpy(to, bytes, length);
        buffer->length += length;
    }
}

static inline void buffer_append_text(struct buffer *buffer, struct text text)
{
    buffer_append(buffer, text.bytes, text.length);
}

void buffer_append_decimal(struct buffer *buffer, uint64_t number);
void buffer_printf(struct buffer *buffer, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Appends a quoted JSON string. Control characters are escaped; bad UTF-8 becomes U+FFFD. */
void buffer_append_json(struct buffer *buffer, struct text text);
/* Also escapes the characters that would break or reverse the line when a person views it. */
void buffer_append_json_for_display(struct buffer *buffer, struct text text);

/* Drops the first `length` bytes by moving the rest. */
void buffer_consume(struct buffer *buffer, size_t length);

/* Empties the buffer and clears `failed`, but keeps the memory. */
void buffer_clear(struct buffer *buffer);

/* Frees the memory. The buffer is then empty and can be used again. */
void buffer_free(struct buffer *buffer);

static inline struct text buffer_text(const struct buffer *buffer)
{
    return (struct text){buffer->bytes ? buffer->bytes : "", buffer->length};
}
