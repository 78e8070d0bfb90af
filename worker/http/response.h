/* A response's status, headers and body, in the same form for HTTP/1 and HTTP/2. The HTTP layer
 * adds the Date header and the headers that frame the body. */
#pragma once

#include "base/util/buffer.h"
#include "base/util/error.h"

/* What a response tells a browser that the requesting page may do. */
struct cors_grant {
    struct text origin; /* the value of Access-Control-Allow-Origin; absent for none */
    bool credentials;
    bool may_publish; /* cors.origins lists the origin by name */
    bool varies;      /* the response depends on the Origin header */
};

struct header {
    struct text name; /* as HTTP/1 spells it; nghttp2 converts it to lower case */
    struct text value;
};

#define RESPONSE_MAX_HEADERS 32

/* It borrows the texts of its headers, and owns its body. Sending it frees the body. */
struct response {
    int status;
    bool omits_close; /* for the head of a stream: see h1/response.c */
    size_t header_count;
    struct buffer body; /* of any size */
    struct header headers[RESPONSE_MAX_HEADERS];
};

/* Each of these initialises *out, with the CORS headers of `cors`, which may be NULL. */

/* A response with no other header, and an empty body. */
void response_start(struct response *out, int status, const struct cors_grant *cors);
/* The same, with the Content-Type of JSON. */
void response_start_json(struct response *out, int status, const struct cors_grant *cors);
/* The head of an event stream, with the headers that stop proxies from caching or buffering it. */
void response_start_event_stream(struct response *out, int status, const struct cors_grant *cors);
/* The error's status, and the body {"error":{"code":...,"message":...}}. */
void response_error(struct response *out, const struct error *error, const struct cors_grant *cors);

/* Adds "; charset=utf-8" to the Content-Type of an event stream. */
void response_declare_charset(struct response *head);

/* The value must not contain a line break. */
void response_add_header(struct response *response, struct text name, struct text value);

/* "OK" for 200, and so on; empty for a status that is not listed. */
struct text response_reason_phrase(int status);

/* The value of the Date header. It is valid until the next call. */
struct text response_date(void);
