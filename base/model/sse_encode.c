/* Writes events and retry fields in the text/event-stream format, and reads such events back. */
#include "base/model/sse_encode.h"

static void append_field(struct buffer *out, struct text label, struct text value)
{
    buffer_append_text(out, label);
    buffer_append_text(out, value);
    buffer_append_text(out, TEXT("\n"));
}

/* Appends `line`, which contains no LF. It is split at each CR, because a CR also ends an SSE
 * line. */
static void append_data(struct buffer *out, struct text line)
{
    for (struct text part; text_split(&line, '\r', &part);)
        append_field(out, TEXT("data: "), part);
}

void sse_append_event(struct buffer *out, struct text name, struct text data, struct text id)
{
    if (name.length > 0)
        append_field(out, TEXT("event: "), name);
    struct text rest = data.bytes ? data : TEXT("");
    for (struct text line; text_split(&rest, '\n', &line);) {
        bool ends_in_crlf = rest.bytes && line.length > 0 && line.bytes[line.length - 1] == '\r';
        append_data(out, (struct text){line.bytes, line.length - ends_in_crlf});
    }
    if (id.length > 0)
        append_field(out, TEXT("id: "), id);
    buffer_append_text(out, TEXT("\n"));
}

void sse_decode_event(struct text wire, struct text *name, struct buffer *data)
{
    *name = TEXT("");
    struct text separator = TEXT("");
    for (struct text line; text_split(&wire, '\n', &line);) {
        if (text_starts_with(line, TEXT("event: ")))
            *name = text_skip(line, strlen("event: "));
        if (!text_starts_with(line, TEXT("data: ")))
            continue;
        buffer_append_text(data, separator);
        buffer_append_text(data, text_skip(line, strlen("data: ")));
        separator = TEXT("\n");
    }
}

void sse_append_retry(struct buffer *out, uint64_t ms)
{
    buffer_append_text(out, TEXT("retry: "));
    buffer_append_decimal(out, ms);
    buffer_append_text(out, TEXT("\n"));
}
