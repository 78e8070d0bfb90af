/* One blocking HTTP/1.1 GET, plain or over verified TLS, whose body is read as it arrives.
 * SIGPIPE must be ignored while it is in use. */
#pragma once

#include "admin/ssectl/client/line_reader.h"
#include "base/os/address.h"
#include "base/util/error.h"

#include <openssl/types.h>

/* Where to send a request. Initialise it to zero. The owner frees `target`. */
struct http_endpoint {
    bool tls;
    char authority[280]; /* host[:port], as sent in the Host header */
    char host[256];      /* without the brackets of an IPv6 address */
    char port[8];
    struct address unix_socket; /* used instead of host and port, unless it is AF_UNSPEC */
    struct buffer target;       /* the path and the query */
};

struct http_get_options {
    SSL_CTX *tls;        /* from http_get_tls_new; needed only if the endpoint uses TLS */
    struct text headers; /* extra header lines, each ending in CRLF */
    uint64_t timeout_ms; /* limits connecting, and each read of the response head */
    uint64_t silence_ms; /* limits each read of the response body */
};

struct http_get {
    unsigned status;
    bool is_event_stream;
    struct error error; /* why the last call failed */

    int fd;
    SSL *tls;
    struct line_reader input;
    bool chunked;
    uint64_t remaining; /* bytes left in the current chunk, or in the body */
};

/* Creates a TLS context that trusts the certificate authorities in `ca_file`, or the system's if
 * that is NULL. Returns NULL on failure. */
SSL_CTX *http_get_tls_new(const char *ca_file);

/* Sends the request and reads the response head. Call http_get_close even if this fails. */
bool http_get_start(struct http_get *http, const struct http_endpoint *endpoint,
                    const struct http_get_options *options);

/* Reads the next piece of the body, which stays valid until the next call. Returns false when the
 * body ends; it ended cleanly if error.code is ERROR_NONE. */
bool http_get_read(struct http_get *http, struct text *piece);

void http_get_close(struct http_get *http);
