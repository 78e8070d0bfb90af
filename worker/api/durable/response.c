/* Adds the headers that every response of the protocol has. */
#include "worker/api/durable/response.h"

#include "worker/api/authorize.h"

#include <assert.h>
#include <stdlib.h>

/* The protocol counts cursors in periods since 2024-10-09. */
#define CURSOR_EPOCH_MS UINT64_C(1728432000000)
#define CURSOR_PERIOD_MS 20000
#define CURSOR_JITTER_PERIODS 180

/* The publisher picks a stream's type, so a browser must not run a response as a page of ours. */
static void add_browser_headers(struct response *response, const struct cors_grant *cors)
{
    response_add_header(response, TEXT("Content-Security-Policy"), TEXT("sandbox"));
    response_add_header(response, TEXT("Cross-Origin-Resource-Policy"), TEXT("same-origin"));
    if (cors->origin.bytes)
        response_add_header(
            response, TEXT("Access-Control-Expose-Headers"),
            TEXT("ETag, Location, Retry-After, Stream-Next-Offset, Stream-Up-To-Date, "
                 "Stream-Closed, Stream-Cursor, Stream-TTL, Stream-Expires-At, "
                 "Stream-SSE-Data-Encoding, Producer-Epoch, Producer-Seq, Producer-Expected-Seq, "
                 "Producer-Received-Seq"));
}

void durable_response_start(struct durable_response *out, int status,
                            const struct exchange *exchange)
{
    out->used = 0;
    response_start(&out->http, status, &exchange->cors);
    response_add_header(&out->http, TEXT("X-Content-Type-Options"), TEXT("nosniff"));
    add_browser_headers(&out->http, &exchange->cors);
}

void durable_response_refuse(struct durable_response *out, const struct error *error,
                             struct text token, const struct exchange *exchange)
{
    out->used = 0;
    auth_refusal(&out->http, error, token, &exchange->cors);
    if (error->code == ERROR_STORAGE_FULL)
        out->http.status = 507;
    add_browser_headers(&out->http, &exchange->cors);
}

static char *take_room(struct durable_response *response, size_t bytes)
{
    assert(response->used + bytes <= sizeof response->values);
    response->used += bytes;
    return response->values + response->used - bytes;
}

void durable_response_add_offset(struct durable_response *response, struct durable_offset offset)
{
    response_add_header(&response->http, TEXT("Stream-Next-Offset"),
                        durable_offset_format(offset, take_room(response, DURABLE_OFFSET_BYTES)));
}

void durable_response_add_number(struct durable_response *response, struct text name,
                                 uint64_t number)
{
    response_add_header(&response->http, name,
                        text_decimal(number, take_room(response, DECIMAL_BYTES)));
}

void durable_response_add_flag(struct durable_response *response, struct text name, bool is_set)
{
    if (is_set)
        response_add_header(&response->http, name, TEXT("true"));
}

void durable_refuse(struct exchange *exchange, const struct error *error, struct text token)
{
    struct durable_response response;
    durable_response_refuse(&response, error, token, exchange);
    exchange_respond(exchange, &response.http);
}

uint64_t durable_next_cursor(uint64_t requested)
{
    uint64_t period = clock_since(clock_wall_ms(), CURSOR_EPOCH_MS) / CURSOR_PERIOD_MS;
    return requested < period ? period : requested + 1 + (uint64_t)random() % CURSOR_JITTER_PERIODS;
}
