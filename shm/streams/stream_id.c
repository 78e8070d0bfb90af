/* Formats and parses stream ids. */
#include "shm/streams/stream_id.h"

#include <stdlib.h>

static char *put_hex(char *out, uint64_t number, char after)
{
    int shift = number ? (63 - __builtin_clzll(number)) / 4 * 4 : 0;
    for (; shift >= 0; shift -= 4)
        *out++ = hex_digit(number >> shift);
    *out++ = after;
    return out;
}

void stream_id_format(uint64_t serial, struct stream_handle handle, char out[STREAM_ID_BYTES])
{
    put_hex(put_hex(put_hex(out, serial, '.'), handle.index, '.'), handle.generation, '\0');
}

bool stream_id_parse(struct text id, uint64_t *serial, struct stream_handle *handle)
{
    char text[STREAM_ID_BYTES] = "";
    if (id.length == 0 || id.length >= sizeof text)
        return false;
    memcpy(text, id.bytes, id.length);
    char *end;
    *serial = strtoull(text, &end, 16);
    handle->index = *end == '.' ? (uint32_t)strtoul(end + 1, &end, 16) : 0;
    handle->generation = *end == '.' ? (uint32_t)strtoul(end + 1, &end, 16) : 0;
    /* Formatting the result and comparing it rejects signs, spaces, overflow and missing parts. */
    stream_id_format(*serial, *handle, text);
    return text_equals(id, text_from(text));
}
