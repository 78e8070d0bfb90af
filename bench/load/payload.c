#include "bench/load/payload.h"

#include "bench/load/fail.h"

#include <endian.h>
#include <inttypes.h>

#define HEADER_BYTES 32
#define FILLER 'x'

void payload_append(struct buffer *out, const struct payload *payload, size_t bytes)
{
    if (bytes <= HEADER_BYTES)
        fail("bytes: an event needs more than %d", HEADER_BYTES);
    buffer_printf(out, "%08" PRIx32 "%08" PRIx32 "%016" PRIx64, payload->topic, payload->sequence,
                  payload->sent_us);
    char *filler = buffer_reserve(out, bytes - HEADER_BYTES);
    if (!filler)
        fail("out of memory");
    memset(filler, FILLER, bytes - HEADER_BYTES);
    out->length += bytes - HEADER_BYTES;
}

/* Eight digits at once, since this runs for every delivery: each byte becomes its digit's value,
 * then neighbours are joined in pairs. A damaged digit shows as a wrong number. */
static uint32_t parse_hex(const char digits[8])
{
    uint64_t word;
    memcpy(&word, digits, sizeof word);
    word = be64toh(word);
    word = (word & 0x0f0f0f0f0f0f0f0f) + 9 * (word >> 6 & 0x0101010101010101);
    word = (word | word >> 4) & 0x00ff00ff00ff00ff;
    word = (word | word >> 8) & 0x0000ffff0000ffff;
    return (uint32_t)(word | word >> 16);
}

bool payload_parse(struct text data, size_t bytes, struct payload *out)
{
    if (data.length != bytes || bytes <= HEADER_BYTES)
        return false;
    out->topic = parse_hex(data.bytes);
    out->sequence = parse_hex(data.bytes + 8);
    out->sent_us = (uint64_t)parse_hex(data.bytes + 16) << 32 | parse_hex(data.bytes + 24);

    /* The filler equals itself shifted by one byte only if all its bytes are the same. */
    const char *filler = data.bytes + HEADER_BYTES;
    return filler[0] == FILLER && memcmp(filler, filler + 1, bytes - HEADER_BYTES - 1) == 0;
}
