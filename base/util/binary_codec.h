/* Little-endian encoding of fields, for messages between processes and for stored data.
 *
 * Reading past the end sets `failed` and returns zeros, so a caller may read every field and then
 * check once, with binary_is_done. */
#pragma once

#include "base/util/buffer.h"

void binary_put_u8(struct buffer *out, uint8_t value);
void binary_put_u32(struct buffer *out, uint32_t value);
void binary_put_u64(struct buffer *out, uint64_t value);
/* Writes a 32-bit length and then the bytes. An absent text has the length UINT32_MAX. */
void binary_put_text(struct buffer *out, struct text text);

struct binary_reader {
    struct text rest;
    bool failed;
};

uint8_t binary_get_u8(struct binary_reader *reader);
uint32_t binary_get_u32(struct binary_reader *reader);
uint64_t binary_get_u64(struct binary_reader *reader);
/* The returned texts point into the input. */
struct text binary_get_text(struct binary_reader *reader);
struct text binary_get_bytes(struct binary_reader *reader, size_t length);

/* True if every field was complete and no bytes are left over. */
static inline bool binary_is_done(const struct binary_reader *reader)
{
    return !reader->failed && reader->rest.length == 0;
}
