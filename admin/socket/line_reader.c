/* Each byte is searched for a line end once, however many reads its line takes. */
#include "admin/socket/line_reader.h"

#include <errno.h>
#include <sys/socket.h>

static void drop_taken(struct inlet *inlet)
{
    if (inlet->start > 0)
        buffer_consume(&inlet->bytes, inlet->start);
    inlet->start = 0;
    if (inlet->bytes.length == 0 && inlet->bytes.capacity > (size_t)2 * INLET_READ_BYTES)
        buffer_free(&inlet->bytes);
}

static void cut_middle(struct inlet *inlet)
{
    struct buffer *bytes = &inlet->bytes;
    if (bytes->length <= 2 * INLET_END_BYTES)
        return;
    memmove(bytes->bytes + INLET_END_BYTES, bytes->bytes + bytes->length - INLET_END_BYTES,
            INLET_END_BYTES);
    inlet->searched = bytes->length = 2 * INLET_END_BYTES;
    inlet->is_cut = true;
}

void inlet_read(struct inlet *inlet, int fd, size_t max_line_bytes)
{
    drop_taken(inlet);
    if (inlet->is_cut || inlet->bytes.length > max_line_bytes)
        cut_middle(inlet);
    char *room = buffer_reserve(&inlet->bytes, INLET_READ_BYTES);
    ssize_t length = room ? recv(fd, room, INLET_READ_BYTES, 0) : 0;
    if (length > 0)
        inlet->bytes.length += (size_t)length;
    else if (length == 0 || (errno != EAGAIN && errno != EINTR))
        inlet->has_ended = true;
}

bool inlet_peek(struct inlet *inlet, struct line *out)
{
    struct text rest = text_skip(buffer_text(&inlet->bytes), inlet->start);
    const char *end = memchr(rest.bytes + inlet->searched, '\n', rest.length - inlet->searched);
    inlet->searched = end ? (size_t)(end - rest.bytes) : rest.length;
    *out = (struct line){{rest.bytes, inlet->searched}, inlet->is_cut};
    return end || (inlet->has_ended && rest.length > 0);
}

void inlet_take(struct inlet *inlet, struct line line)
{
    inlet->start = min_u64(inlet->start + line.text.length + 1, inlet->bytes.length);
    inlet->searched = 0;
    inlet->is_cut = false;
    if (inlet->start == inlet->bytes.length)
        drop_taken(inlet);
}
