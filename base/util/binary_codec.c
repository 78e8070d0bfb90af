/* Writes and reads little-endian integers and length-prefixed texts. */
#include "base/util/binary_codec.h"

#include <endian.h>

#define ABSENT_LENGTH UINT32_MAX

void binary_put_u8(struct buffer *out, uint8_t value)
{
    buffer_append(out, &value, sizeof value);
}

void binary_put_u32(struct buffer *out, uint32_t value)
{
    value = htole32(value);
    buffer_append(out, &value, sizeof value);
}

void binary_put_u64(struct buffer *out, uint64_t value)
{
    value = htole64(value);
    buffer_append(out, &value, sizeof value);
}

void binary_put_text(struct buffer *out, struct text text)
{
    binary_put_u32(out, text.bytes ? (uint32_t)text.length : ABSENT_LENGTH);
    if (text.bytes)
        buffer_append_text(out, text);
}

struct text binary_get_bytes(struct binary_reader *reader, size_t length)
{
    if (reader->failed || length > reader->rest.length) {
        reader->failed = true;
        return TEXT_ABSENT;
    }
    struct text bytes = {reader->rest.bytes, length};
    reader->rest = text_skip(reader->rest, length);
    return bytes;
}

static inline uint64_t get_number(struct binary_reader *reader, size_t size)
{
    uint64_t value = 0;
    struct text bytes = binary_get_bytes(reader, size);
    if (bytes.bytes)
        memcpy(&value, bytes.bytes, size);
    return le64toh(value);
}

uint8_t binary_get_u8(struct binary_reader *reader)
{
    return (uint8_t)get_number(reader, sizeof(uint8_t));
}

uint32_t binary_get_u32(struct binary_reader *reader)
{
    return (uint32_t)get_number(reader, sizeof(uint32_t));
}

uint64_t binary_get_u64(struct binary_reader *reader)
{
    return get_number(reader, sizeof(uint64_t));
}

struct text binary_get_text(struct binary_reader *reader)
{
    uint32_t length = binary_get_u32(reader);
    return length == ABSENT_LENGTH ? TEXT_ABSENT : binary_get_bytes(reader, length);
}
