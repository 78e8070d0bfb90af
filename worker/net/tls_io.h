/* Reads and writes a non-blocking socket through TLS, as the server. */
#pragma once

#include "worker/net/socket_io.h"

#include <openssl/ssl.h>

/* The most data that one TLS record holds. A read with this much room takes the whole record, and
 * so leaves no data inside OpenSSL, where the event loop would not see it. */
#define TLS_IO_RECORD_BYTES ((size_t)16 << 10)

/* Returns NULL if memory runs out. */
SSL *tls_io_new(int fd, SSL_CTX *context);

/* Runs one step of the handshake. SSL_is_init_finished says when the handshake is complete. */
struct socket_io_result tls_io_handshake(SSL *tls);

/* The protocol that was chosen through ALPN in the handshake; empty if there was none. */
struct text tls_io_alpn(const SSL *tls);

/* `room` must be at least TLS_IO_RECORD_BYTES. */
struct socket_io_result tls_io_read(SSL *tls, char *to, size_t room);

/* After a short write, the next call must start with the bytes that were not written. */
struct socket_io_result tls_io_write(SSL *tls, struct text bytes);

/* Tells the peer that no more will be written, if that can be done without blocking. For a plain
 * connection `tls` is NULL, and OpenSSL is not called. */
void tls_io_close_notify(SSL *tls);

/* True once the client has sent any byte. */
bool tls_io_has_received(const SSL *tls);
/* Why the last of the calls above has failed, in OpenSSL's words. */
const char *tls_io_failure(void);
