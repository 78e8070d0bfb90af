/* Builds the kinds of response that all routes share. */
#include "worker/http/response.h"

#include <assert.h>
#include <time.h>

void response_add_header(struct response *response, struct text name, struct text value)
{
    assert(response->header_count < RESPONSE_MAX_HEADERS);
    response->headers[response->header_count++] = (struct header){name, value};
}

void response_start(struct response *out, int status, const struct cors_grant *cors)
{
    out->status = status;
    out->omits_close = false;
    out->header_count = 0;
    out->body = (struct buffer){0};
    if (!cors)
        return;
    if (cors->origin.bytes)
        response_add_header(out, TEXT("Access-Control-Allow-Origin"), cors->origin);
    if (cors->credentials)
        response_add_header(out, TEXT("Access-Control-Allow-Credentials"), TEXT("true"));
    if (cors->varies)
        response_add_header(out, TEXT("Vary"), TEXT("Origin"));
}

void response_start_json(struct response *out, int status, const struct cors_grant *cors)
{
    response_start(out, status, cors);
    response_add_header(out, TEXT("Content-Type"), TEXT("application/json"));
}

void response_start_event_stream(struct response *out, int status, const struct cors_grant *cors)
{
    response_start(out, status, cors);
    response_add_header(out, TEXT("Content-Type"), TEXT("text/event-stream"));
    response_add_header(out, TEXT("Cache-Control"), TEXT("no-store, no-transform"));
    response_add_header(out, TEXT("X-Accel-Buffering"), TEXT("no"));
}

void response_declare_charset(struct response *head)
{
    for (size_t i = 0; i < head->header_count; i++) {
        if (text_equals(head->headers[i].name, TEXT("Content-Type")) &&
            text_equals(head->headers[i].value, TEXT("text/event-stream")))
            head->headers[i].value = TEXT("text/event-stream; charset=utf-8");
    }
}

void response_error(struct response *out, const struct error *error, const struct cors_grant *cors)
{
    response_start_json(out, error_code_status(error->code), cors);
    response_add_header(out, TEXT("Cache-Control"), TEXT("no-store"));
    response_add_header(out, TEXT("X-Content-Type-Options"), TEXT("nosniff"));
    if (out->status == 503 || out->status == 429)
        response_add_header(out, TEXT("Retry-After"), TEXT("1"));

    buffer_append_text(&out->body, TEXT("{\"error\":"));
    error_append_json(&out->body, error);
    buffer_append_text(&out->body, TEXT("}\n"));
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
        {201, "Created"},
        {304, "Not Modified"},
        {400, "Bad Request"},
        {401, "Unauthorized"},
        {403, "Forbidden"},
        {404, "Not Found"},
        {405, "Method Not Allowed"},
        {408, "Request Timeout"},
        {409, "Conflict"},
        {410, "Gone"},
        {413, "Content Too Large"},
        {414, "URI Too Long"},
        {415, "Unsupported Media Type"},
        {429, "Too Many Requests"},
        {431, "Request Header Fields Too Large"},
        {503, "Service Unavailable"},
        {507, "Insufficient Storage"},
    };
    for (size_t i = 0; i < COUNT_OF(phrases); i++)
        if (phrases[i].status == status)
            return text_from(phrases[i].phrase);
    return TEXT("");
}

struct text response_date(void)
{
    static char date[32];
    static time_t formatted;
    time_t now = time(NULL);
    struct tm parts;
    if (now != formatted && gmtime_r(&now, &parts) &&
        strftime(date, sizeof date, "%a, %d %b %Y %T GMT", &parts) > 0)
        formatted = now;
    return text_from(date);
}
