#include "bench/load/payload.h"

#include "bench/load/fail.h"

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

/* No branches: this runs for every delivery, and a damaged digit shows as a wrong number. */
static uint64_t parse_hex(const char *digits, size_t count)
{
    uint64_t number = 0;
    for (size_t i = 0; i < count; i++) {
        unsigned digit = (unsigned char)digits[i];
        number = number << 4 | ((digit & 15) + 9 * (digit >> 6));
    }
    return number;
}

bool payload_parse(struct text data, size_t bytes, struct payload *out)
{
    if (data.length != bytes || bytes <= HEADER_BYTES)
        return false;
    out->topic = (uint32_t)parse_hex(data.bytes, 8);
    out->sequence = (uint32_t)parse_hex(data.bytes + 8, 8);
    out->sent_us = parse_hex(data.bytes + 16, 16);

    /* A run equals itself shifted by one only if all its bytes are the same. */
    const char *filler = data.bytes + HEADER_BYTES;
    return filler[0] == FILLER && memcmp(filler, filler + 1, bytes - HEADER_BYTES - 1) == 0;
}
