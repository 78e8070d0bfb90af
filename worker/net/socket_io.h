/* Reading and writing a non-blocking socket, through TLS if `tls` is not NULL. */
#pragma once

#include "base/util/text.h"
#include "shm/streams/table_reader.h"

#include <openssl/ssl.h>

/* With this much room a read takes a whole TLS record, and so leaves nothing inside OpenSSL where
 * the event loop would not see it. */
#define TLS_IO_RECORD_BYTES ((size_t)16 << 10)

/* `bytes` may be above 0 even when it has ended. */
struct socket_io_result {
    size_t bytes;
    bool wants_write;      /* it can go on only when the socket is writable */
    enum end_reason ended; /* REASON_CLIENT_CLOSED at the end of input; REASON_NONE if it is open */
};

struct socket_io_result socket_io_read(int fd, SSL *tls, char *to, size_t room);

/* After a short write, call again with the unwritten bytes first. */
struct socket_io_result socket_io_write(int fd, SSL *tls, struct text bytes);

/* Adds to the family and the peer what only the audit needs. A repeat costs nothing. */
void io_identify(int fd, struct socket_identity *socket);

/* NULL without memory. */
SSL *tls_io_new(int fd, SSL_CTX *context);
/* One step. It is complete when SSL_is_init_finished says so. */
struct socket_io_result tls_io_handshake(SSL *tls);
bool io_tls_chose_h2(const SSL *tls);

/* Tells the peer that no more will be written, if that can be done without waiting. */
void tls_io_close_notify(SSL *tls);
