/* The audit finds a TCP socket by its addresses, and a Unix socket by its inode. The socket's
 * cookie then shows that it has found the same socket, and not a later one. */
#include "worker/net/socket_identity.h"

#include <sys/socket.h>
#include <sys/stat.h>

/* musl lacks this name. The number is the same on all the supported architectures. */
#ifndef SO_NETNS_COOKIE
#define SO_NETNS_COOKIE 71
#endif

/* Returns 0 if the kernel does not support the option. */
static uint64_t cookie_of(int fd, int option)
{
    uint64_t cookie;
    socklen_t length = sizeof cookie;
    return getsockopt(fd, SOL_SOCKET, option, &cookie, &length) == 0 ? cookie : 0;
}

/* An accepted Unix socket belongs to its client's network namespace. The master can look up only
 * the sockets in its own namespace, so any other is left without a cookie. */
static bool locate_unix(int fd, uint64_t own_namespace, struct socket_identity *socket)
{
    struct stat status;
    if (own_namespace == 0 || own_namespace != socket_identity_namespace(fd) ||
        fstat(fd, &status) != 0)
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

uint64_t socket_identity_namespace(int fd)
{
    return cookie_of(fd, SO_NETNS_COOKIE);
}

void socket_identity_complete(struct socket_identity *socket, int fd, uint64_t own_namespace)
{
    if (socket->cookie != 0)
        return;
    if (socket->family == AF_UNIX ? locate_unix(fd, own_namespace, socket) : locate_tcp(fd, socket))
        socket->cookie = cookie_of(fd, SO_COOKIE);
}
