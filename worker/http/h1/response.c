/* The status line, the headers and the body of an HTTP/1 response. */
#include "worker/http/h1/response.h"

static void append_header(struct buffer *out, struct text name, struct text value)
{
    buffer_append_text(out, name);
    buffer_append_text(out, TEXT(": "));
    buffer_append_text(out, value);
    buffer_append_text(out, TEXT("\r\n"));
}

void h1_response_append(const struct response *response, struct h1_framing framing,
                        struct buffer *out)
{
    buffer_append_text(out, TEXT("HTTP/1.1 "));
    buffer_append_decimal(out, (uint64_t)response->status);
    buffer_append_text(out, TEXT(" "));
    buffer_append_text(out, response_reason_phrase(response->status));
    buffer_append_text(out, TEXT("\r\n"));
    append_header(out, TEXT("Date"), response_date());
    for (size_t i = 0; i < response->header_count; i++)
        append_header(out, response->headers[i].name, response->headers[i].value);

    if (framing.streams && !framing.is_http10) {
        buffer_append_text(out, TEXT("Transfer-Encoding: chunked\r\n"));
    } else if (!framing.streams && response->status != 204 && response->status != 304 &&
               (response->body.length > 0 || !framing.head_only)) {
        buffer_append_text(out, TEXT("Content-Length: "));
        buffer_append_decimal(out, response->body.length);
        buffer_append_text(out, TEXT("\r\n"));
    }
    /* After "Connection: close", the fetch of Node.js 20 takes a lost connection for the end of a
     * chunked body. This other header also keeps it from reusing the connection. */
    if (framing.streams && !framing.is_http10 && response->omits_close)
        buffer_append_text(out, TEXT("Keep-Alive: timeout=0\r\n"));
    else if (!framing.keep_alive)
        buffer_append_text(out, TEXT("Connection: close\r\n"));
    else if (framing.is_http10)
        buffer_append_text(out, TEXT("Connection: keep-alive\r\n"));
    buffer_append_text(out, TEXT("\r\n"));
    if (!framing.head_only)
        buffer_append_text(out, buffer_text(&response->body));
}
