/* Every response that a worker gives, but for the bytes of a stream. */
#include "worker/http/response.h"

#include "base/util/buffer.h"

#include <assert.h>

void response_add_header(struct response *response, struct text name, struct text value)
{
    assert(response->header_count < RESPONSE_MAX_HEADERS);
    response->headers[response->header_count++] = (struct header){name, value};
}

static void start(struct response *out, int status, const struct cors_grant *cors)
{
    out->status = status;
    out->header_count = 0;
    out->body_length = 0;
    if (!cors)
        return;
    if (cors->origin.bytes)
        response_add_header(out, TEXT("Access-Control-Allow-Origin"), cors->origin);
    if (cors->credentials)
        response_add_header(out, TEXT("Access-Control-Allow-Credentials"), TEXT("true"));
    if (cors->varies)
        response_add_header(out, TEXT("Vary"), TEXT("Origin"));
}

static void start_json(struct response *out, int status, const struct cors_grant *cors)
{
    start(out, status, cors);
    response_add_header(out, TEXT("Content-Type"), TEXT("application/json"));
}

static void add_to_body(struct response *out, struct text text)
{
    assert(text.length <= sizeof out->body - out->body_length);
    memcpy(out->body + out->body_length, text.bytes, text.length);
    out->body_length += text.length;
}

void response_event_stream(struct response *out, int status, const struct cors_grant *cors)
{
    start(out, status, cors);
    response_add_header(out, TEXT("Content-Type"), TEXT("text/event-stream"));
    response_add_header(out, TEXT("Cache-Control"), TEXT("no-store, no-transform"));
    response_add_header(out, TEXT("X-Accel-Buffering"), TEXT("no"));
}

void response_published(struct response *out, struct text id, const struct cors_grant *cors)
{
    start_json(out, 200, cors);
    /* An id is URL-safe, so it needs no escapes. */
    add_to_body(out, TEXT("{\"id\":\""));
    add_to_body(out, id);
    add_to_body(out, TEXT("\"}\n"));
}

void response_healthy(struct response *out, const struct cors_grant *cors)
{
    start_json(out, 200, cors);
    response_add_header(out, TEXT("Cache-Control"), TEXT("no-store"));
    add_to_body(out, TEXT("{\"ok\":true}\n"));
}

void response_empty(struct response *out, const struct cors_grant *cors)
{
    start(out, 204, cors);
}

/* Escapes can make a message six times as long; it is then cut to fit. */
static void add_message(struct response *out, struct text message, size_t room)
{
    struct buffer quoted = {0};
    for (;; message.length /= 2) {
        buffer_clear(&quoted);
        buffer_append_json(&quoted, message);
        if (quoted.failed || quoted.length <= room)
            break;
    }
    add_to_body(out, quoted.failed ? TEXT("\"\"") : buffer_text(&quoted));
    buffer_free(&quoted);
}

void response_error(struct response *out, const struct error *error, const struct cors_grant *cors)
{
    start_json(out, error_code_status(error->code), cors);
    response_add_header(out, TEXT("Cache-Control"), TEXT("no-store"));
    response_add_header(out, TEXT("X-Content-Type-Options"), TEXT("nosniff"));
    if (out->status == 503)
        response_add_header(out, TEXT("Retry-After"), TEXT("1"));

    const struct text ending = TEXT("}}\n");
    add_to_body(out, TEXT("{\"error\":{\"code\":\""));
    add_to_body(out, text_from(error_code_name(error->code)));
    add_to_body(out, TEXT("\",\"message\":"));
    add_message(out, text_from(error->message),
                sizeof out->body - out->body_length - ending.length);
    add_to_body(out, ending);
}

struct text response_reason_phrase(int status)
{
    static const struct {
        int status;
        const char *phrase;
    } phrases[] = {
        {200, "OK"},
        {100, "Continue"},
        {204, "No Content"},
        {400, "Bad Request"},
        {401, "Unauthorized"},
        {403, "Forbidden"},
        {404, "Not Found"},
        {405, "Method Not Allowed"},
        {408, "Request Timeout"},
        {409, "Conflict"},
        {413, "Content Too Large"},
        {431, "Request Header Fields Too Large"},
        {503, "Service Unavailable"},
    };
    for (size_t i = 0; i < COUNT_OF(phrases); i++)
        if (phrases[i].status == status)
            return text_from(phrases[i].phrase);
    return TEXT("");
}
