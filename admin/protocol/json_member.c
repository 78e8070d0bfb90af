/* Writes the members of replies whose values come from clients. */
#include "admin/protocol/json_member.h"

void json_member_append_text(struct buffer *out, const char *name, struct text value)
{
    buffer_printf(out, ",\"%s\":", name);
    if (value.bytes)
        buffer_append_json(out, value);
    else
        buffer_append_text(out, TEXT("null"));
}

void json_member_append_string(struct buffer *out, const char *name, const char *value)
{
    json_member_append_text(out, name, value[0] ? text_from(value) : TEXT_ABSENT);
}

void json_member_append_lines(struct buffer *out, const char *name, struct text lines)
{
    buffer_printf(out, ",\"%s\":[", name);
    struct text separator = TEXT(""), line;
    while (lines.length > 0 && text_split(&lines, '\n', &line)) {
        buffer_append_text(out, separator);
        buffer_append_json(out, line);
        separator = TEXT(",");
    }
    buffer_append_text(out, TEXT("]"));
}
