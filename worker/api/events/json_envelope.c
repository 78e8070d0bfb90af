/* The output has three parts: a head with the event's name and topic, the data escaped as a JSON
 * string, and the stored id line. Progress counts the bytes of the head that have been written, and
 * then the bytes of the stored data that have been read. */
#include "worker/api/events/json_envelope.h"

#define DATA_FIELD "data: "
#define DATA_FIELD_BYTES (sizeof DATA_FIELD - 1)
#define LONGEST_ESCAPE (sizeof "\\u0000" - 1)

struct parts {
    struct text name; /* the event line, or nothing */
    struct text data; /* the data lines, from the first one's value to the last one's */
    struct text tail; /* the line end, the id line and the blank line */
};

/* Returns false if `wire` is not an event with data and an id. */
static bool take_apart(struct text wire, struct parts *parts)
{
    const char *end = wire.bytes + wire.length;
    const char *name_end =
        text_starts_with(wire, TEXT("event:")) ? memchr(wire.bytes, '\n', wire.length) : NULL;
    size_t name_length = name_end ? (size_t)(name_end - wire.bytes) + 1 : 0;
    if (wire.length < name_length + DATA_FIELD_BYTES + 2)
        return false;
    const char *data = wire.bytes + name_length + DATA_FIELD_BYTES;
    const char *tail = memrchr(data, '\n', (size_t)(end - 2 - data));
    if (!tail)
        return false;
    parts->name = (struct text){wire.bytes, name_length};
    parts->data = (struct text){data, (size_t)(tail - data)};
    parts->tail = (struct text){tail, (size_t)(end - tail)};
    return true;
}

/* Appends the part of the head that is not yet written, as far as `room` allows. Returns the length
 * of the whole head. */
static size_t append_head(struct buffer *out, struct text name, struct text topic, size_t room,
                          size_t *progress)
{
    size_t start = out->length;
    buffer_append_text(out, name);
    buffer_append_text(out, TEXT(DATA_FIELD "{\"topic\":"));
    buffer_append_json(out, topic);
    buffer_append_text(out, TEXT(",\"data\":\""));
    size_t length = out->length - start;
    size_t due = *progress < length ? length - *progress : 0;
    if (due > room)
        due = room;
    if (due > 0 && *progress > 0)
        memmove(out->bytes + start, out->bytes + start + *progress, due);
    out->length = start + due;
    *progress += due;
    return length;
}

static char *escape(char *to, unsigned char byte)
{
    static const char short_forms[] = {['\n'] = 'n', ['\t'] = 't', ['"'] = '"', ['\\'] = '\\'};
    *to++ = '\\';
    if (byte < sizeof short_forms && short_forms[byte]) {
        *to++ = short_forms[byte];
        return to;
    }
    *to++ = 'u';
    *to++ = '0';
    *to++ = '0';
    *to++ = hex_digit(byte >> 4);
    *to++ = hex_digit(byte);
    return to;
}

/* Escapes `data` from `offset` on, within `room`, and returns the offset reached. */
static size_t append_data(struct buffer *out, struct text data, size_t offset, size_t room)
{
    if (offset >= data.length)
        return offset;
    if (room / LONGEST_ESCAPE > data.length - offset)
        room = (data.length - offset) * LONGEST_ESCAPE;
    char *start = room >= LONGEST_ESCAPE ? buffer_reserve(out, room) : NULL;
    if (!start)
        return offset;
    char *to = start;
    while (offset < data.length && to <= start + room - LONGEST_ESCAPE) {
        unsigned char byte = (unsigned char)data.bytes[offset++];
        if (byte >= ' ' && byte != '"' && byte != '\\') {
            *to++ = (char)byte;
            continue;
        }
        to = escape(to, byte);
        if (byte == '\n')
            offset += DATA_FIELD_BYTES;
    }
    out->length += (size_t)(to - start);
    return offset;
}

bool json_envelope_append(struct buffer *out, struct text wire, struct text topic, size_t room,
                          size_t *progress)
{
    struct parts parts;
    if (!take_apart(wire, &parts)) {
        out->failed = true;
        return false;
    }
    size_t stop = out->length + room;
    size_t head = append_head(out, parts.name, topic, room, progress);
    if (out->failed || *progress < head)
        return false;
    *progress = head + append_data(out, parts.data, *progress - head, stop - out->length);
    struct text closing = TEXT("\"}");
    if (*progress < head + parts.data.length ||
        stop - out->length < closing.length + parts.tail.length)
        return false;
    buffer_append_text(out, closing);
    buffer_append_text(out, parts.tail);
    return true;
}
