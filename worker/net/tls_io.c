/* The OpenSSL calls of a connection, with their errors translated into end reasons. */
#include "worker/net/tls_io.h"

#include <errno.h>
#include <openssl/err.h>

/* SSL_get_error gives the right answer only if no error is left from an earlier call. */
static void clear_errors(void)
{
    if (ERR_peek_error() != 0)
        ERR_clear_error();
    errno = 0;
}

static void note_tls_failure(const SSL *tls, int returned, struct socket_io_result *result)
{
    int error_number = errno;
    switch (SSL_get_error(tls, returned)) {
    case SSL_ERROR_WANT_READ:
        break;
    case SSL_ERROR_WANT_WRITE:
        result->wants_write = true;
        break;
    case SSL_ERROR_ZERO_RETURN:
        result->ended = REASON_CLIENT_CLOSED;
        break;
    case SSL_ERROR_SYSCALL:
        result->ended = socket_io_errno_reason(error_number);
        break;
    default:
        result->ended = REASON_PROTOCOL_ERROR;
    }
}

struct socket_io_result tls_io_read(SSL *tls, char *to, size_t room)
{
    struct socket_io_result result = {0};
    while (room - result.bytes >= TLS_IO_RECORD_BYTES) {
        clear_errors();
        int got = SSL_read(tls, to + result.bytes, (int)(room - result.bytes));
        if (got <= 0) {
            note_tls_failure(tls, got, &result);
            break;
        }
        result.bytes += (size_t)got;
    }
    return result;
}

struct socket_io_result tls_io_write(SSL *tls, struct text bytes)
{
    struct socket_io_result result = {0};
    while (result.bytes < bytes.length) {
        clear_errors();
        int sent = SSL_write(tls, bytes.bytes + result.bytes, (int)(bytes.length - result.bytes));
        if (sent <= 0) {
            note_tls_failure(tls, sent, &result);
            break;
        }
        result.bytes += (size_t)sent;
    }
    result.wants_write = result.bytes < bytes.length;
    return result;
}

SSL *tls_io_new(int fd, SSL_CTX *context)
{
    SSL *tls = SSL_new(context);
    if (!tls || !SSL_set_fd(tls, fd)) {
        SSL_free(tls);
        return NULL;
    }
    SSL_set_read_ahead(tls, 0);
    SSL_set_accept_state(tls);
    return tls;
}

struct text tls_io_alpn(const SSL *tls)
{
    const unsigned char *name;
    unsigned length;
    SSL_get0_alpn_selected(tls, &name, &length);
    return (struct text){(const char *)name, length};
}

/* The connection holds its own reference to the key, but giving the key a type frees its contents.
 */
static void empty_key(EVP_PKEY *key)
{
    (void)EVP_PKEY_set_type(key, EVP_PKEY_X25519);
    EVP_PKEY_free(key);
}

/* OpenSSL keeps both sides' key shares and the certificates until the connection is freed. Only
 * another handshake could use them, and renegotiation is turned off. */
static void release_handshake(SSL *tls)
{
    EVP_PKEY *key;
    if (SSL_get_tmp_key(tls, &key))
        empty_key(key);
    if (SSL_get_peer_tmp_key(tls, &key))
        empty_key(key);
    SSL_certs_clear(tls);
}

struct socket_io_result tls_io_handshake(SSL *tls)
{
    struct socket_io_result result = {0};
    clear_errors();
    int returned = SSL_do_handshake(tls);
    if (returned == 1)
        release_handshake(tls);
    else
        note_tls_failure(tls, returned, &result);
    return result;
}

void tls_io_close_notify(SSL *tls)
{
    if (!tls || !SSL_is_init_finished(tls))
        return;
    clear_errors();
    (void)SSL_shutdown(tls);
}

bool tls_io_has_received(const SSL *tls)
{
    return tls && BIO_number_read(SSL_get_rbio(tls)) > 0;
}

const char *tls_io_failure(void)
{
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    return reason ? reason : "the client closed the connection";
}
