/* Little-endian fields, for messages between processes and for what is stored.
 *
 * Reading past the end sets `failed` and yields zeros, so a caller may read every field and then
 * check once, with wire_is_done. */
#pragma once

#include "base/util/buffer.h"

void wire_put_u8(struct buffer *out, uint8_t value);
void wire_put_u32(struct buffer *out, uint32_t value);
void wire_put_u64(struct buffer *out, uint64_t value);
/* A 32-bit length, all ones for an absent text, then the bytes. */
void wire_put_text(struct buffer *out, struct text text);

struct wire_reader {
    struct text rest;
    bool failed;
};

uint8_t wire_get_u8(struct wire_reader *reader);
uint32_t wire_get_u32(struct wire_reader *reader);
uint64_t wire_get_u64(struct wire_reader *reader);
/* These borrow from the input. */
struct text wire_get_text(struct wire_reader *reader);
struct text wire_get_bytes(struct wire_reader *reader, size_t length);

/* True if no field was short and no byte is left over. */
static inline bool wire_is_done(const struct wire_reader *reader)
{
    return !reader->failed && reader->rest.length == 0;
}
