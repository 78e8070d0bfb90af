/* Reads and writes a plain, non-blocking socket. tls_io.h does the same through TLS. */
#pragma once

#include "base/model/stream_state.h"

struct socket_io_result {
    size_t bytes;     /* transferred; may be above 0 even if the connection has ended */
    bool wants_write; /* the call can continue only when the socket is writable */
    /* REASON_NONE while the connection is open; REASON_CLIENT_CLOSED at the end of input. */
    enum end_reason ended;
};

struct socket_io_result socket_io_read(int fd, char *to, size_t room);
struct socket_io_result socket_io_write(int fd, struct text bytes);

/* Why a connection has ended, given the errno of a read or write. REASON_NONE: try again. */
enum end_reason socket_io_errno_reason(int error_number);
