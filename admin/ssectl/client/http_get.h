/* One blocking HTTP/1.1 GET, plain or over verified TLS, whose body is read as it arrives.
 * SIGPIPE must be ignored while it is in use. */
#pragma once

#include "admin/ssectl/client/line_reader.h"
#include "admin/ssectl/commands/tail_url.h"
#include "base/util/error.h"

#include <openssl/types.h>

struct http_options {
    SSL_CTX *tls;        /* from http_tls_new; needed only for a location with TLS */
    struct text headers; /* more header lines, each with its CRLF */
    uint64_t timeout_ms; /* for connecting, and for each wait for the head */
    uint64_t silence_ms; /* for each wait for the body */
};

struct http {
    unsigned status;
    bool is_event_stream;
    struct error error; /* why the last call failed */

    int fd;
    SSL *tls;
    struct lines input;
    bool chunked;
    uint64_t remaining; /* of the chunk, or of the body */
};

/* Trusts the authorities in `ca_file`, or the system's if it is NULL. NULL on failure. */
SSL_CTX *http_tls_new(const char *ca_file);

/* Sends the request and reads the head. Call http_close even if it fails. */
bool http_get(struct http *http, const struct location *location,
              const struct http_options *options);

/* The next piece of the body, valid until the next call. False at the end: a clean one if the
 * problem's code is ERROR_NONE. */
bool http_read(struct http *http, struct text *piece);

void http_close(struct http *http);
