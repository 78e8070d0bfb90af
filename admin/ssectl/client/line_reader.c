/* Splits buffered input into lines. It remembers how far it has searched for a line break, so that
 * a long line is not scanned again after every read. */
#include "admin/ssectl/client/line_reader.h"

#include <errno.h>
#include <unistd.h>

#define READ_BYTES 65536

static void compact(struct line_reader *reader)
{
    if (reader->taken > 0)
        buffer_consume(&reader->bytes, reader->taken);
    reader->taken = 0;
}

ssize_t line_reader_read(struct line_reader *reader, int fd)
{
    compact(reader);
    char *room = buffer_reserve(&reader->bytes, READ_BYTES);
    if (!room) {
        errno = ENOMEM;
        return -1;
    }
    ssize_t count = read(fd, room, READ_BYTES);
    if (count > 0)
        reader->bytes.length += (size_t)count;
    return count;
}

void line_reader_append(struct line_reader *reader, struct text bytes)
{
    compact(reader);
    buffer_append_text(&reader->bytes, bytes);
}

struct text line_reader_take_bytes(struct line_reader *reader, size_t most)
{
    struct text bytes = text_skip(buffer_text(&reader->bytes), reader->taken);
    bytes.length = min_u64(bytes.length, most);
    reader->taken += bytes.length;
    reader->searched = 0;
    return bytes;
}

bool line_reader_take(struct line_reader *reader, struct text *line)
{
    struct text rest = text_skip(buffer_text(&reader->bytes), reader->taken);
    const char *end = memchr(rest.bytes + reader->searched, '\n', rest.length - reader->searched);
    if (!end) {
        reader->searched = rest.length;
        return false;
    }
    *line = line_reader_take_bytes(reader, (size_t)(end - rest.bytes) + 1);
    line->length -= line->length > 1 && end[-1] == '\r' ? 2 : 1;
    return true;
}
