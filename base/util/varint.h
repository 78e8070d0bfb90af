/* Variable-length integers: seven bits a byte, lowest first. The top bit means that more follow. */
#pragma once

#include "base/util/binary_codec.h"

#define VARINT_MAX_BYTES 10

/* Returns the end of what it wrote. */
static inline char *varint_write(char *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *out++ = (char)(value | 0x80);
    *out++ = (char)value;
    return out;
}

/* Fails as the functions of binary_codec.h do. */
static inline uint64_t varint_read(struct binary_reader *reader)
{
    const uint8_t *bytes = (const uint8_t *)reader->rest.bytes;
    uint64_t value = 0;
    /* Unrolled, this loop has constant shifts. */
#pragma GCC unroll 10
    for (size_t i = 0; i < VARINT_MAX_BYTES; i++) {
        if (i == reader->rest.length)
            break;
        value |= (uint64_t)(bytes[i] & 0x7f) << (7 * i);
        if (bytes[i] < 0x80) {
            reader->rest = text_skip(reader->rest, i + 1);
            return value;
        }
    }
    reader->failed = true;
    return 0;
}
