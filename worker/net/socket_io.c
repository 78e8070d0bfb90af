#include "worker/net/socket_io.h"

#include "shm/ipc/messages.h"

#include <errno.h>
#include <openssl/err.h>
#include <sys/socket.h>
#include <sys/stat.h>

static enum end_reason reason_of_errno(int error_number)
{
    switch (error_number) {
    case EAGAIN:
    case EINTR:
        return REASON_NONE;
    case 0:
    /* Linux gives this, and not ECONNRESET, when the peer's FIN came before its reset. */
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

/* SSL_get_error is right only if nothing is left from an earlier call. */
static void forget_errors(void)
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
        result->ended = reason_of_errno(error_number);
        break;
    default:
        result->ended = REASON_PROTOCOL_ERROR;
    }
}

struct socket_io_result socket_io_read(int fd, SSL *tls, char *to, size_t room)
{
    struct socket_io_result result = {0};
    if (!tls) {
        ssize_t got = recv(fd, to, room, 0);
        if (got > 0)
            result.bytes = (size_t)got;
        else
            result.ended = got == 0 ? REASON_CLIENT_CLOSED : reason_of_errno(errno);
        return result;
    }
    while (room - result.bytes >= TLS_IO_RECORD_BYTES) {
        forget_errors();
        int got = SSL_read(tls, to + result.bytes, (int)(room - result.bytes));
        if (got <= 0) {
            note_tls_failure(tls, got, &result);
            break;
        }
        result.bytes += (size_t)got;
    }
    return result;
}

struct socket_io_result socket_io_write(int fd, SSL *tls, struct text bytes)
{
    struct socket_io_result result = {0};
    if (!tls) {
        ssize_t sent = send(fd, bytes.bytes, bytes.length, MSG_NOSIGNAL);
        if (sent >= 0)
            result.bytes = (size_t)sent;
        else
            result.ended = reason_of_errno(errno);
    }
    while (tls && result.bytes < bytes.length) {
        forget_errors();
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

/* 0 if the kernel does not say. */
static uint64_t cookie_of(int fd, int option)
{
    uint64_t cookie;
    socklen_t length = sizeof cookie;
    return getsockopt(fd, SOL_SOCKET, option, &cookie, &length) == 0 ? cookie : 0;
}

/* An accepted Unix socket lives in its client's network namespace, and the master can ask only
 * about its own. */
static bool locate_unix(int fd, struct socket_identity *socket)
{
    struct stat status;
    uint64_t own = cookie_of(WORKER_CHANNEL_FD, SO_NETNS_COOKIE);
    if (own == 0 || own != cookie_of(fd, SO_NETNS_COOKIE) || fstat(fd, &status) != 0)
        return false;
    socket->inode = (uint32_t)status.st_ino;
    return true;
}

static bool locate_tcp(int fd, struct socket_identity *socket)
{
    struct address local = {.length = sizeof local.storage};
    return getsockname(fd, (struct sockaddr *)&local.storage, &local.length) == 0 &&
           address_to_ip(&local, &socket->local_ip, &socket->local_port);
}

void io_identify(int fd, struct socket_identity *socket)
{
    if (socket->cookie == 0 && (socket->family == AF_UNIX ? locate_unix : locate_tcp)(fd, socket))
        socket->cookie = cookie_of(fd, SO_COOKIE);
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

struct socket_io_result tls_io_handshake(SSL *tls)
{
    struct socket_io_result result = {0};
    forget_errors();
    int returned = SSL_do_handshake(tls);
    if (returned != 1)
        note_tls_failure(tls, returned, &result);
    return result;
}

bool io_tls_chose_h2(const SSL *tls)
{
    const unsigned char *name;
    unsigned length;
    SSL_get0_alpn_selected(tls, &name, &length);
    return text_equals((struct text){(const char *)name, length}, TEXT("h2"));
}

void tls_io_close_notify(SSL *tls)
{
    if (!tls || !SSL_is_init_finished(tls))
        return;
    forget_errors();
    (void)SSL_shutdown(tls);
}
