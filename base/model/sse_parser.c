/* A line is never buffered as a whole. Once its field name is known, its value goes straight into
 * the event's name or data, or is skipped, so a comment of any length takes no memory. */
#include "base/model/sse_parser.h"

#include "base/model/publication.h"

#define BYTE_ORDER_MARK TEXT("\xef\xbb\xbf")
/* The memory of an event that was larger than this is not kept for the next one. */
#define KEPT_BYTES 4096

enum state {
    IN_FIELD,
    AFTER_COLON,
    IN_VALUE,
};

static struct text without_mark(const struct sse_parser *parser, struct text line)
{
    bool has_mark = !parser->is_past_first_line && text_starts_with(line, BYTE_ORDER_MARK);
    return text_skip(line, has_mark ? BYTE_ORDER_MARK.length : 0);
}

static struct text field_of(const struct sse_parser *parser)
{
    return without_mark(parser, (struct text){parser->field, parser->field_length});
}

static void begin_event(struct sse_parser *parser)
{
    if (parser->data.capacity > KEPT_BYTES)
        buffer_free(&parser->data);
    parser->name.length = parser->data.length = 0;
    parser->has_data = parser->was_returned = false;
}

static bool refuse_size(const struct sse_parser *parser, struct error *error)
{
    return error_set(error, ERROR_TOO_LARGE, "data is over the %zu bytes of limits.event_bytes",
                     parser->max_data_bytes);
}

/* `slack` is for bytes that may turn out not to belong to the data. */
static bool append(struct sse_parser *parser, struct buffer *to, struct text bytes, size_t slack,
                   struct error *error)
{
    if (to == &parser->name && to->length + bytes.length > PUBLICATION_NAME_MAX_BYTES)
        return error_set(error, ERROR_BAD_REQUEST, "event is longer than %d bytes",
                         PUBLICATION_NAME_MAX_BYTES);
    if (to == &parser->data && to->length + bytes.length > parser->max_data_bytes + slack)
        return refuse_size(parser, error);
    buffer_append_text(to, bytes);
    return !to->failed || error_set(error, ERROR_UNAVAILABLE, "out of memory");
}

static enum sse_parse give_event(struct sse_parser *parser, struct text data, struct sse_event *out)
{
    out->name = parser->name.length > 0 ? buffer_text(&parser->name) : TEXT_ABSENT;
    out->data = data;
    parser->count++;
    parser->was_returned = true;
    parser->has_seen_until |= parser->until.length > 0 && (text_equals(out->name, parser->until) ||
                                                           text_equals(data, parser->until));
    return SSE_PARSE_EVENT;
}

static enum sse_parse give_line(struct sse_parser *parser, struct sse_event *out,
                                struct error *error)
{
    struct text line = without_mark(parser, buffer_text(&parser->data));
    line.length -= line.length > 0 && line.bytes[line.length - 1] == '\r';
    parser->is_past_first_line = true;
    if (line.length <= parser->max_data_bytes)
        return give_event(parser, line, out);
    refuse_size(parser, error);
    return SSE_PARSE_FAILED;
}

static enum sse_parse next_line(struct sse_parser *parser, struct text *input,
                                struct sse_event *out, struct error *error)
{
    const char *end = memchr(input->bytes, '\n', input->length);
    struct text part = {input->bytes, end ? (size_t)(end - input->bytes) : input->length};
    *input = text_skip(*input, part.length + (end != NULL));
    if (!append(parser, &parser->data, part, BYTE_ORDER_MARK.length + strlen("\r"), error))
        return SSE_PARSE_FAILED;
    return end ? give_line(parser, out, error) : SSE_PARSE_MORE;
}

/* The field's name is complete. */
static bool begin_value(struct sse_parser *parser, struct error *error)
{
    struct text field = field_of(parser);
    parser->state = AFTER_COLON;
    if (text_equals(field, TEXT("event"))) {
        parser->value = &parser->name;
        parser->name.length = 0;
    } else if (text_equals(field, TEXT("data"))) {
        parser->value = &parser->data;
        if (parser->has_data)
            return append(parser, &parser->data, TEXT("\n"), 0, error);
        parser->has_data = true;
    }
    return true;
}

/* Takes a part of a line, which holds no line end. */
static bool take_part(struct sse_parser *parser, struct text part, struct error *error)
{
    for (; part.length > 0 && parser->state == IN_FIELD; part = text_skip(part, 1)) {
        if (part.bytes[0] == ':') {
            if (!begin_value(parser, error))
                return false;
        } else if (parser->field_length < sizeof parser->field) {
            parser->field[parser->field_length++] = part.bytes[0];
        } else {
            parser->state = IN_VALUE;
        }
    }
    if (part.length > 0 && parser->state == AFTER_COLON) {
        part = text_skip(part, part.bytes[0] == ' ');
        parser->state = IN_VALUE;
    }
    return !parser->value || append(parser, parser->value, part, 0, error);
}

static enum sse_parse end_line(struct sse_parser *parser, struct sse_event *out,
                               struct error *error)
{
    bool is_blank = parser->state == IN_FIELD && field_of(parser).length == 0;
    if (parser->state == IN_FIELD && !begin_value(parser, error))
        return SSE_PARSE_FAILED;
    parser->state = IN_FIELD;
    parser->field_length = 0;
    parser->value = NULL;
    parser->is_past_first_line = true;
    if (is_blank && parser->has_data)
        return give_event(parser, buffer_text(&parser->data), out);
    if (is_blank)
        begin_event(parser);
    return SSE_PARSE_MORE;
}

/* Consumes the input up to the end of its first line. */
static enum sse_parse next_field(struct sse_parser *parser, struct text *input,
                                 struct sse_event *out, struct error *error)
{
    *input = text_skip(*input, parser->is_after_cr && input->bytes[0] == '\n');
    size_t length = 0;
    while (length < input->length && input->bytes[length] != '\n' && input->bytes[length] != '\r')
        length++;
    struct text part = {input->bytes, length};
    bool has_end = length < input->length;
    parser->is_after_cr = has_end && input->bytes[length] == '\r';
    *input = text_skip(*input, length + has_end);
    if (!take_part(parser, part, error))
        return SSE_PARSE_FAILED;
    return has_end ? end_line(parser, out, error) : SSE_PARSE_MORE;
}

enum sse_parse sse_parser_next(struct sse_parser *parser, struct text *input, struct sse_event *out,
                               struct error *error)
{
    if (parser->was_returned)
        begin_event(parser);
    enum sse_parse result = SSE_PARSE_MORE;
    while (result == SSE_PARSE_MORE && input->length > 0)
        result = parser->split == SPLIT_LINES ? next_line(parser, input, out, error)
                                              : next_field(parser, input, out, error);
    return result;
}

enum sse_parse sse_parser_last(struct sse_parser *parser, struct sse_event *out,
                               struct error *error)
{
    if (parser->was_returned)
        begin_event(parser);
    if (parser->split != SPLIT_LINES ||
        without_mark(parser, buffer_text(&parser->data)).length == 0)
        return SSE_PARSE_MORE;
    return give_line(parser, out, error);
}

bool sse_parser_check_complete(const struct sse_parser *parser, bool needs_event,
                               struct error *error)
{
    if (parser->has_data || parser->name.length > 0 || parser->value ||
        (parser->state == IN_FIELD && field_of(parser).length > 0))
        return error_set(error, ERROR_BAD_REQUEST,
                         "the stream ended inside an event; a blank line ends each event");
    if (needs_event && parser->count == 0)
        return error_set(error, ERROR_BAD_REQUEST, "the stream had no event");
    if (parser->until.length > 0 && !parser->has_seen_until)
        return error_set(error, ERROR_BAD_REQUEST,
                         "the stream ended before the event that `until` names");
    return true;
}

void sse_parser_free(struct sse_parser *parser)
{
    buffer_free(&parser->name);
    buffer_free(&parser->data);
}
