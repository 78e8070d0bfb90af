/* Splits admin input into lines. Each byte is searched for LF only once, however many reads its
 * line takes to arrive. */
#include "admin/socket/line_reader.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>

static void discard_consumed(struct line_reader *reader)
{
    if (reader->start > 0)
        buffer_consume(&reader->bytes, reader->start);
    reader->start = 0;
    if (reader->bytes.length == 0 && reader->bytes.capacity > (size_t)2 * LINE_READER_READ_BYTES)
        buffer_free(&reader->bytes);
}

static void discard_middle(struct line_reader *reader)
{
    struct buffer *bytes = &reader->bytes;
    if (bytes->length <= 2 * LINE_READER_KEPT_BYTES)
        return;
    memmove(bytes->bytes + LINE_READER_KEPT_BYTES,
            bytes->bytes + bytes->length - LINE_READER_KEPT_BYTES, LINE_READER_KEPT_BYTES);
    reader->searched = bytes->length = 2 * LINE_READER_KEPT_BYTES;
    reader->is_truncated = true;
    /* If it cannot shrink, the larger buffer still works. */
    size_t needed = bytes->length + LINE_READER_READ_BYTES;
    char *smaller = bytes->capacity > 2 * needed ? realloc(bytes->bytes, needed) : NULL;
    if (smaller)
        *bytes = (struct buffer){smaller, bytes->length, needed, false};
}

void line_reader_discard_line(struct line_reader *reader)
{
    discard_consumed(reader);
    discard_middle(reader);
}

void line_reader_shrink(struct line_reader *reader)
{
    if (reader->bytes.length == 0)
        buffer_free(&reader->bytes);
}

void line_reader_read(struct line_reader *reader, int fd, size_t max_line_bytes)
{
    discard_consumed(reader);
    if (reader->is_truncated || reader->bytes.length > max_line_bytes)
        discard_middle(reader);
    char *room = buffer_reserve(&reader->bytes, LINE_READER_READ_BYTES);
    if (!room) {
        /* The rest of the line will never be read, so what has arrived must not be carried out. */
        buffer_free(&reader->bytes);
        *reader = (struct line_reader){.has_ended = true};
        return;
    }
    ssize_t length = recv(fd, room, LINE_READER_READ_BYTES, 0);
    if (length > 0)
        reader->bytes.length += (size_t)length;
    else if (length == 0 || (errno != EAGAIN && errno != EINTR))
        reader->has_ended = true;
}

bool line_reader_peek(struct line_reader *reader, struct line *out)
{
    struct text rest = text_skip(buffer_text(&reader->bytes), reader->start);
    const char *end = memchr(rest.bytes + reader->searched, '\n', rest.length - reader->searched);
    reader->searched = end ? (size_t)(end - rest.bytes) : rest.length;
    *out = (struct line){{rest.bytes, reader->searched}, reader->is_truncated};
    return end || (reader->has_ended && rest.length > 0);
}

void line_reader_consume(struct line_reader *reader, struct line line)
{
    reader->start = min_u64(reader->start + line.text.length + 1, reader->bytes.length);
    reader->searched = 0;
    reader->is_truncated = false;
    if (reader->start == reader->bytes.length)
        discard_consumed(reader);
}
