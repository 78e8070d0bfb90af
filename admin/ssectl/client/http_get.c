/* A minimal HTTP/1.1 client: connects, sends one GET, and decodes a plain or chunked response. */
#include "admin/ssectl/client/http_get.h"

#include "base/util/clock.h"

#include <ctype.h>
#include <errno.h>
#include <netdb.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MAX_LINE_BYTES 65536
#define MAX_HEADERS 256
#define UNTIL_CLOSED UINT64_MAX

static bool fail(struct http_get *http, const char *cause)
{
    return error_set(&http->error, ERROR_UNAVAILABLE, "%s", cause);
}

/* Sets the error after a socket or TLS call has failed. Always returns false. */
static bool fail_io(struct http_get *http)
{
    int error_number = errno;
    bool verifies = http->tls && SSL_get_verify_mode(http->tls) != SSL_VERIFY_NONE;
    long verify_result = verifies ? SSL_get_verify_result(http->tls) : X509_V_OK;
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    if (verify_result != X509_V_OK)
        return error_set(&http->error, ERROR_UNAVAILABLE,
                         "its certificate is refused: %s; see --ca-file",
                         X509_verify_cert_error_string(verify_result));
    if (reason)
        return error_set(&http->error, ERROR_UNAVAILABLE, "TLS failed: %s", reason);
    if (error_number == EAGAIN || error_number == EINPROGRESS)
        return fail(http, "it has been silent for too long");
    return fail(http, error_number ? strerror(error_number) : "it closed the connection");
}

SSL_CTX *http_get_tls_new(const char *ca_file)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) ||
        !(ca_file ? SSL_CTX_load_verify_file(context, ca_file)
                  : SSL_CTX_set_default_verify_paths(context))) {
        SSL_CTX_free(context);
        return NULL;
    }
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF);
    return context;
}

static bool set_timeout(int fd, uint64_t ms)
{
    struct timeval timeout = clock_timeval(ms);
    return setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0 &&
           setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) == 0;
}

static bool connect_to(struct http_get *http, const struct sockaddr *address, socklen_t length,
                       uint64_t timeout_ms)
{
    if (http->fd >= 0)
        close(http->fd);
    http->fd = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return (http->fd >= 0 && set_timeout(http->fd, timeout_ms) &&
            connect(http->fd, address, length) == 0) ||
           fail_io(http);
}

static bool open_socket(struct http_get *http, const struct http_endpoint *endpoint,
                        uint64_t timeout_ms)
{
    const struct address *local = &endpoint->unix_socket;
    if (local->storage.ss_family == AF_UNIX)
        return connect_to(http, (const struct sockaddr *)&local->storage, local->length,
                          timeout_ms);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found;
    int error_number = getaddrinfo(endpoint->host, endpoint->port, &hints, &found);
    if (error_number)
        return fail(http, gai_strerror(error_number));
    bool connected = false;
    for (const struct addrinfo *each = found; each && !connected; each = each->ai_next)
        connected = connect_to(http, each->ai_addr, each->ai_addrlen, timeout_ms);
    freeaddrinfo(found);
    return connected;
}

static bool start_tls(struct http_get *http, SSL_CTX *context, const char *host)
{
    struct ip ip;
    http->tls = SSL_new(context);
    errno = 0;
    /* Send SNI only for a host name, because TLS does not allow an IP address in it. */
    return (http->tls && SSL_set_fd(http->tls, http->fd) &&
            (ip_parse(text_from(host), &ip)
                 ? X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(http->tls), host)
                 : X509_VERIFY_PARAM_set1_host(SSL_get0_param(http->tls), host, 0) &&
                       SSL_set_tlsext_host_name(http->tls, host)) &&
            SSL_connect(http->tls) == 1) ||
           fail_io(http);
}

static bool send_request(struct http_get *http, const struct http_endpoint *endpoint,
                         struct text headers)
{
    struct buffer request = {0};
    buffer_printf(&request,
                  "GET %.*s HTTP/1.1\r\nHost: %s\r\nAccept: text/event-stream\r\n"
                  "User-Agent: ssectl/" SSE_BROKER_VERSION "\r\nConnection: close\r\n%.*s\r\n",
                  TEXT_FORMAT(buffer_text(&endpoint->target)), endpoint->authority,
                  TEXT_FORMAT(headers));
    bool ok = (!request.failed && !endpoint->target.failed) || fail(http, strerror(ENOMEM));
    for (struct text rest = buffer_text(&request); ok && rest.length > 0;) {
        ssize_t sent = http->tls ? SSL_write(http->tls, rest.bytes, (int)rest.length)
                                 : write(http->fd, rest.bytes, rest.length);
        ok = sent > 0 || fail_io(http);
        rest = text_skip(rest, ok ? (size_t)sent : 0);
    }
    buffer_free(&request);
    return ok;
}

static bool receive(struct http_get *http)
{
    char bytes[16384];
    ssize_t count;
    /* On a socket with a timeout, suspending and resuming the process (Ctrl-Z, fg) interrupts the
     * read, so retry. */
    do {
        errno = 0;
        count = http->tls ? SSL_read(http->tls, bytes, sizeof bytes)
                          : read(http->fd, bytes, sizeof bytes);
    } while (count < 0 && errno == EINTR);
    if (count <= 0)
        return fail_io(http);
    line_reader_append(&http->input, (struct text){bytes, (size_t)count});
    return !http->input.bytes.failed || fail(http, strerror(ENOMEM));
}

static bool receive_line(struct http_get *http, struct text *line)
{
    while (!line_reader_take(&http->input, line)) {
        if (line_reader_buffered(&http->input) > MAX_LINE_BYTES)
            return fail(http, "its answer is not HTTP");
        if (!receive(http))
            return false;
    }
    return true;
}

static void parse_header(struct http_get *http, struct text line)
{
    struct text name, value;
    if (!text_split(&line, ':', &name) || !text_split(&line, ';', &value))
        return;
    value = text_trim(value);
    if (text_equals_folded(name, TEXT("Transfer-Encoding")))
        http->chunked = text_equals_folded(value, TEXT("chunked"));
    else if (text_equals_folded(name, TEXT("Content-Type")))
        http->is_event_stream = text_equals_folded(value, TEXT("text/event-stream"));
    else if (text_equals_folded(name, TEXT("Content-Length")) &&
             !text_to_u64(value, &http->remaining))
        http->remaining = UNTIL_CLOSED;
}

static bool receive_head(struct http_get *http)
{
    struct text line, version, code;
    uint64_t status;
    if (!receive_line(http, &line))
        return false;
    if (!text_split(&line, ' ', &version) || !text_starts_with(version, TEXT("HTTP/1.")) ||
        !text_split(&line, ' ', &code) || code.length != 3 || !text_to_u64(code, &status))
        return fail(http, "its answer is not HTTP");
    http->status = (unsigned)status;
    http->remaining = UNTIL_CLOSED;
    for (size_t i = 0; i < MAX_HEADERS; i++) {
        if (!receive_line(http, &line))
            return false;
        if (line.length == 0) {
            http->remaining = http->chunked ? 0 : http->remaining;
            return true;
        }
        parse_header(http, line);
    }
    return fail(http, "its answer has too many headers");
}

bool http_get_start(struct http_get *http, const struct http_endpoint *endpoint,
                    const struct http_get_options *options)
{
    *http = (struct http_get){.fd = -1};
    if (!open_socket(http, endpoint, options->timeout_ms) ||
        (endpoint->tls && !start_tls(http, options->tls, endpoint->host)) ||
        !send_request(http, endpoint, options->headers) || !receive_head(http))
        return false;
    http->error.code = ERROR_NONE;
    return set_timeout(http->fd, options->silence_ms) || fail_io(http);
}

static bool start_chunk(struct http_get *http)
{
    struct text line;
    /* The CRLF that ends the previous chunk appears as an empty line. Skip it. */
    if (!receive_line(http, &line) || (line.length == 0 && !receive_line(http, &line)))
        return false;
    char digits[16];
    (void)snprintf(digits, sizeof digits, "%.*s", TEXT_FORMAT(line));
    if (!isxdigit((unsigned char)digits[0]))
        return fail(http, "it sent a malformed chunk");
    http->remaining = strtoull(digits, NULL, 16);
    return true;
}

bool http_get_read(struct http_get *http, struct text *piece)
{
    if (http->chunked && http->remaining == 0 && !start_chunk(http))
        return false;
    if (http->remaining == 0 || (line_reader_buffered(&http->input) == 0 && !receive(http)))
        return false;
    *piece = line_reader_take_bytes(&http->input, min_u64(http->remaining, SIZE_MAX));
    http->remaining -= piece->length;
    return true;
}

void http_get_close(struct http_get *http)
{
    SSL_free(http->tls);
    if (http->fd >= 0)
        close(http->fd);
    buffer_free(&http->input.bytes);
}
