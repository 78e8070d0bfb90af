/* The fields are stored as HTTP/1 header lines, so that one search serves both versions. */
#include "worker/http/h2/head.h"

void h2_head_begin(struct h2_head *head)
{
    buffer_clear(&head->lines);
    buffer_clear(&head->cookies);
    /* HTTP/1 has a blank line after the head. */
    head->bytes = 2;
    head->line_bytes = 0;
}

/* Counts the bytes that the field would take in HTTP/1, so that limits.header_bytes means the same
 * in both versions. */
bool h2_head_count_field(struct h2_head *head, struct text name, struct text value, uint64_t limit)
{
    size_t line_bytes = 0, header_bytes = 0;
    if (text_equals(name, TEXT(":method")))
        line_bytes = value.length + strlen(" ");
    else if (text_equals(name, TEXT(":path")))
        line_bytes = value.length + strlen(" HTTP/1.1\r\n");
    else if (text_equals(name, TEXT(":authority")))
        header_bytes = value.length + strlen("Host: \r\n");
    else if (text_equals(name, TEXT("cookie")) && head->cookies.length > 0)
        header_bytes = value.length + strlen("; ");
    else if (!text_equals(name, TEXT(":scheme")))
        header_bytes = name.length + value.length + strlen(": \r\n");
    head->line_bytes += line_bytes;
    head->bytes += line_bytes + header_bytes;
    return head->bytes <= limit + REQUEST_HEAD_SLACK_BYTES;
}

void h2_head_store_field(struct h2_head *head, struct text name, struct text value, uint64_t limit)
{
    bool refusal_needs_it = text_equals(name, TEXT("origin")) || text_equals(name, TEXT(":method"));
    if (head->bytes > limit && !refusal_needs_it)
        return;
    if (text_equals(name, TEXT("cookie"))) {
        if (head->cookies.length > 0)
            buffer_append_text(&head->cookies, TEXT("; "));
        buffer_append_text(&head->cookies, value);
    } else {
        /* nghttp2 has checked that no value holds a line break. */
        buffer_append_text(&head->lines,
                           text_equals(name, TEXT(":authority")) ? TEXT("host") : name);
        buffer_append_text(&head->lines, TEXT(": "));
        buffer_append_text(&head->lines, value);
        buffer_append_text(&head->lines, TEXT("\r\n"));
    }
}

/* Takes one of the lines that h2_head_store_field wrote. A pseudo-header's name starts with a
 * colon. */
static void take_header(struct text *lines, struct text *name, struct text *value)
{
    const char *colon = memchr(lines->bytes + 1, ':', lines->length - 1);
    *name = (struct text){lines->bytes, (size_t)(colon - lines->bytes)};
    *lines = text_skip(*lines, name->length + 2);
    text_split(lines, '\r', value);
    *lines = text_skip(*lines, 1);
}

bool h2_head_read(const struct h2_head *head, uint64_t limit, struct request *request,
                  bool *expects_continue, struct error *error)
{
    request->header_lines = buffer_text(&head->lines);
    for (struct text lines = request->header_lines, name, value; lines.length > 0;) {
        take_header(&lines, &name, &value);
        if (text_equals(name, TEXT(":method")))
            request->method = value;
        else if (text_equals(name, TEXT(":path")))
            request_set_target(request, value);
        else if (text_equals(name, TEXT("expect")))
            *expects_continue = text_equals_folded(value, TEXT("100-continue"));
        else if (!request_add_header(request, name, value, error))
            return false;
    }
    if (head->bytes > limit)
        return request_refuse_size(error, head->line_bytes > limit, limit);
    return head->cookies.length == 0 ||
           request_add_header(request, TEXT("cookie"), buffer_text(&head->cookies), error);
}

void h2_head_free(struct h2_head *head)
{
    buffer_free(&head->lines);
    buffer_free(&head->cookies);
}
