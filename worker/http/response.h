/* A response's status, headers and short body, the same for HTTP/1 and HTTP/2. The transport adds
 * the framing headers and the date. */
#pragma once

#include "base/util/error.h"
#include "base/util/text.h"

/* What a response tells a browser about its origin. */
struct cors_grant {
    struct text origin; /* the value of Access-Control-Allow-Origin; absent for none */
    bool credentials;
    bool varies; /* the answer depends on Origin */
};

struct header {
    struct text name; /* as HTTP/1 spells it; nghttp2 lowers the case */
    struct text value;
};

#define RESPONSE_MAX_HEADERS 12

/* Borrows its headers' texts, and holds its body. */
struct response {
    int status;
    struct header headers[RESPONSE_MAX_HEADERS];
    size_t header_count;
    size_t body_length;
    char body[1024];
};

/* Each of these starts *out afresh. `cors` may be NULL. */

/* The head of an event stream: 200, or 204 when nothing is left of it. */
void response_event_stream(struct response *out, int status, const struct cors_grant *cors);
/* 200 {"id":...} */
void response_published(struct response *out, struct text id, const struct cors_grant *cors);
/* 200 {"ok":true} */
void response_healthy(struct response *out, const struct cors_grant *cors);
/* The problem's status, and {"error":{"code":...,"message":...}}. */
void response_error(struct response *out, const struct error *error, const struct cors_grant *cors);
/* 204, to OPTIONS. */
void response_empty(struct response *out, const struct cors_grant *cors);

/* Adds to a response that one of the above has started. */
void response_add_header(struct response *response, struct text name, struct text value);

/* "OK" for 200, and so on. */
struct text response_reason_phrase(int status);
