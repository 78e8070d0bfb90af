/* Grows a buffer, and appends numbers, formatted text and JSON strings to it. */
#include "base/util/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

char *buffer_grow(struct buffer *buffer, size_t more)
{
    size_t capacity = max_u64(buffer->length + more, max_u64(buffer->capacity * 2, 64));
    char *bytes = more < SIZE_MAX / 4 ? realloc(buffer->bytes, capacity) : NULL;
    if (!bytes) {
        buffer->failed = true;
        return NULL;
    }
    buffer->bytes = bytes;
    buffer->capacity = capacity;
    return bytes + buffer->length;
}

void buffer_append_decimal(struct buffer *buffer, uint64_t number)
{
    char digits[DECIMAL_BYTES];
    buffer_append_text(buffer, text_decimal(number, digits));
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    size_t wanted = 64;
    for (char *to; (to = buffer_reserve(buffer, wanted));) {
        size_t room = buffer->capacity - buffer->length;
        va_list arguments;
        va_start(arguments, format);
        int length = vsnprintf(to, room, format, arguments);
        va_end(arguments);
        if (length < 0) {
            buffer->failed = true;
        } else if ((size_t)length < room) {
            buffer->length += (size_t)length;
            return;
        }
        wanted = (size_t)length + 1;
    }
}

static void append_escape(struct buffer *buffer, uint32_t character)
{
    static const char plain[] = "\"\\\n\r\t";
    static const char escaped[] = "\"\\nrt";
    const char *found = character < 0x80 ? memchr(plain, (int)character, sizeof plain - 1) : NULL;
    if (found)
        buffer_append(buffer, (char[]){'\\', escaped[found - plain]}, 2);
    else
        buffer_printf(buffer, "\\u%04x", character);
}

static void append_json(struct buffer *buffer, struct text text, bool escapes_layout)
{
    buffer_append_text(buffer, TEXT("\""));
    size_t plain = 0;
    while (plain < text.length) {
        uint32_t character = (unsigned char)text.bytes[plain];
        size_t length = character < 0x80 ? 1 : text_decode_utf8(text_skip(text, plain), &character);
        if (length > 0 && character != '"' && character != '\\' &&
            !character_is_control(character) &&
            !(escapes_layout && character_changes_layout(character))) {
            plain += length;
            continue;
        }
        buffer_append(buffer, text.bytes, plain);
        append_escape(buffer, length > 0 ? character : 0xfffd);
        text = text_skip(text, plain + max_u64(length, 1));
        plain = 0;
    }
    buffer_append_text(buffer, text);
    buffer_append_text(buffer, TEXT("\""));
}

void buffer_append_json(struct buffer *buffer, struct text text)
{
    append_json(buffer, text, false);
}

void buffer_append_json_for_display(struct buffer *buffer, struct text text)
{
    append_json(buffer, text, true);
}

void buffer_consume(struct buffer *buffer, size_t length)
{
    buffer->length -= length;
    if (length > 0 && buffer->length > 0)
        memmove(buffer->bytes, buffer->bytes + length, buffer->length);
}

void buffer_clear(struct buffer *buffer)
{
    buffer->length = 0;
    buffer->failed = false;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->bytes);
    *buffer = (struct buffer){0};
}
