/* Splits buffered input into lines. It remembers how far it has searched for a line break, so that
 * a long line is not scanned again after every read. */
#include "admin/ssectl/client/line_reader.h"

#include <errno.h>
#include <unistd.h>

#define READ_BYTES 65536

static void compact(struct lines *lines)
{
    if (lines->taken > 0)
        buffer_consume(&lines->bytes, lines->taken);
    lines->taken = 0;
}

ssize_t lines_read(struct lines *lines, int fd)
{
    compact(lines);
    char *room = buffer_reserve(&lines->bytes, READ_BYTES);
    if (!room) {
        errno = ENOMEM;
        return -1;
    }
    ssize_t count = read(fd, room, READ_BYTES);
    if (count > 0)
        lines->bytes.length += (size_t)count;
    return count;
}

void lines_append(struct lines *lines, struct text bytes)
{
    compact(lines);
    buffer_append_text(&lines->bytes, bytes);
}

struct text lines_take_bytes(struct lines *lines, size_t most)
{
    struct text bytes = text_skip(buffer_text(&lines->bytes), lines->taken);
    bytes.length = min_u64(bytes.length, most);
    lines->taken += bytes.length;
    lines->searched = 0;
    return bytes;
}

bool lines_take(struct lines *lines, struct text *line)
{
    struct text rest = text_skip(buffer_text(&lines->bytes), lines->taken);
    const char *end = memchr(rest.bytes + lines->searched, '\n', rest.length - lines->searched);
    if (!end) {
        lines->searched = rest.length;
        return false;
    }
    *line = lines_take_bytes(lines, (size_t)(end - rest.bytes) + 1);
    line->length -= line->length > 1 && end[-1] == '\r' ? 2 : 1;
    return true;
}
