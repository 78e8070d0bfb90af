/* The recv and send calls on plain sockets, and what their errors mean for a connection. */
#include "worker/net/socket_io.h"

#include <errno.h>
#include <sys/socket.h>

enum end_reason socket_io_errno_reason(int error_number)
{
    switch (error_number) {
    case EAGAIN:
    case EINTR:
        return REASON_NONE;
    case 0:
    /* Linux gives EPIPE, and not ECONNRESET, when the peer's FIN came before its reset. */
    case EPIPE:
        return REASON_CLIENT_CLOSED;
    case ECONNRESET:
        return REASON_CLIENT_RESET;
    case ETIMEDOUT:
    case EHOSTUNREACH:
    case ENETUNREACH:
        return REASON_PEER_TIMEOUT;
    default:
        return REASON_IO_ERROR;
    }
}

struct socket_io_result socket_io_read(int fd, char *to, size_t room)
{
    struct socket_io_result result = {0};
    ssize_t got = recv(fd, to, room, 0);
    if (got > 0)
        result.bytes = (size_t)got;
    else
        result.ended = got == 0 ? REASON_CLIENT_CLOSED : socket_io_errno_reason(errno);
    return result;
}

struct socket_io_result socket_io_write(int fd, struct text bytes)
{
    struct socket_io_result result = {0};
    ssize_t sent = send(fd, bytes.bytes, bytes.length, MSG_NOSIGNAL);
    if (sent >= 0)
        result.bytes = (size_t)sent;
    else
        result.ended = socket_io_errno_reason(errno);
    result.wants_write = result.bytes < bytes.length;
    return result;
}
