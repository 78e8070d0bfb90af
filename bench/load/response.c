#include "bench/load/response.h"

#include "bench/load/fail.h"

#include <ctype.h>

#define MAX_HEAD_BYTES 16384

static void read_header(struct text line, struct response_head *head)
{
    struct text name;
    if (!text_split(&line, ':', &name) || line.length == 0)
        return;
    struct text value = text_trim((struct text){line.bytes, line.length - 1}); /* less its CR */
    if (text_equals_folded(name, TEXT("transfer-encoding")))
        head->chunked = true;
    else if (text_equals_folded(name, TEXT("content-length")) &&
             !text_to_u64(value, &head->content_length))
        fail("bad Content-Length: %.*s", TEXT_FORMAT(value));
}

bool response_parse_head(struct text bytes, struct response_head *out)
{
    const char *end = memmem(bytes.bytes, bytes.length, "\r\n\r\n", 4);
    if (!end) {
        if (bytes.length > MAX_HEAD_BYTES)
            fail("a response's head has no end");
        return false;
    }
    *out = (struct response_head){.length = (size_t)(end - bytes.bytes) + 4};

    struct text rest = {bytes.bytes, out->length}, line, version = TEXT("HTTP/1.1 ");
    if (!text_starts_with(rest, version) ||
        !text_to_u64((struct text){rest.bytes + version.length, 3}, &out->status))
        fail("not an HTTP/1.1 response: %.*s", TEXT_FORMAT(rest));
    while (text_split(&rest, '\n', &line))
        read_header(line, out);
    return true;
}

static void read_framing(struct response_chunks *chunks, unsigned char byte)
{
    if (isxdigit(byte))
        chunks->remaining = chunks->remaining << 4 | ((byte & 15u) + 9u * (byte >> 6));
    else if (byte == '\n')
        chunks->in_data = chunks->remaining > 0;
    else if (byte != '\r')
        fail("bad chunked framing: byte 0x%02x", byte);
}

struct text response_take_chunk(struct response_chunks *chunks, struct text *bytes)
{
    for (; !chunks->in_data && bytes->length > 0; bytes->bytes++, bytes->length--)
        read_framing(chunks, (unsigned char)bytes->bytes[0]);

    struct text data = *bytes;
    if (data.length > chunks->remaining)
        data.length = chunks->remaining;
    *bytes = (struct text){bytes->bytes + data.length, bytes->length - data.length};
    chunks->remaining -= data.length;
    if (chunks->remaining == 0)
        chunks->in_data = false;
    return data;
}
