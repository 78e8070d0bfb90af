/* Binds TCP and Unix sockets, and recognises inherited ones. */
#include "broker/listen/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

/* The kernel lowers this to net.core.somaxconn. */
#define BACKLOG INT_MAX
/* TCP_NOTSENT_LOWAT. Without it, the kernel buffers megabytes for each client that does not
 * read. */
#define UNSENT_BYTES (16 << 10)
#define FOLDER_LOCK_TRIES 50
#define FOLDER_LOCK_PAUSE_US 2000

static bool is_unix(const struct address *address)
{
    return address->storage.ss_family == AF_UNIX;
}

static const char *path_of(const struct address *address)
{
    return (const char *)&address->storage + offsetof(struct sockaddr_un, sun_path);
}

static bool set_option(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof value) == 0;
}

/* Accepted sockets inherit these options, which saves workers two system calls per connection. */
static bool tune_tcp(int fd)
{
    return set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1) &&
           set_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, UNSENT_BYTES);
}

static enum listen_socket_result refuse(const struct listen_socket *listener,
                                        enum listen_socket_result result, const char *cause,
                                        struct error *error)
{
    char address[ADDRESS_TEXT_BYTES];
    address_format(&listener->address, address);
    error_set(error, ERROR_UNAVAILABLE, "%s: cannot listen on %s: %s", listener->key, address,
              cause);
    return result;
}

static enum listen_socket_result refuse_for_errno(const struct listen_socket *listener,
                                                  struct error *error)
{
    if (errno == EADDRINUSE)
        return refuse(listener, LISTEN_SOCKET_IN_USE,
                      "the address is already in use; is another broker running?", error);
    if (errno == EADDRNOTAVAIL)
        return refuse(listener, LISTEN_SOCKET_FAILED, "this machine has no such address", error);
    return refuse(listener, LISTEN_SOCKET_FAILED, strerror(errno), error);
}

static bool bind_address(const struct listen_socket *listener)
{
    const struct address *address = &listener->address;
    return bind(listener->fd, (const struct sockaddr *)&address->storage, address->length) == 0;
}

static enum listen_socket_result listen_on_port(struct listen_socket *listener, struct error *error)
{
    int fd = listener->fd;
    bool is_v6 = listener->address.storage.ss_family == AF_INET6;
    if (set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1) && tune_tcp(fd) &&
        (!is_v6 || set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, listener->v6_only)) &&
        bind_address(listener) && listen(fd, BACKLOG) == 0)
        return LISTEN_SOCKET_OPEN;
    return refuse_for_errno(listener, error);
}

/* True if nobody listens on this socket file, which only a refused connection or a missing file
 * proves. Otherwise returns false, with errno set. */
static bool is_stale(const struct address *address)
{
    int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (probe < 0)
        return false;
    bool connected =
        connect(probe, (const struct sockaddr *)&address->storage, address->length) == 0;
    int cause = connected || errno == EAGAIN ? EADDRINUSE : errno;
    close(probe);
    errno = cause;
    return cause == ECONNREFUSED || cause == ENOENT;
}

/* Remembers which file is the socket's, so that closing removes no other. */
static void note_own_file(struct listen_socket *listener, const struct stat *status)
{
    listener->file.is_ours = true;
    listener->file.device = status->st_dev;
    listener->file.inode = status->st_ino;
}

static enum listen_socket_result listen_on_file(struct listen_socket *listener,
                                                const struct file_owner *owner, struct error *error)
{
    const char *path = path_of(&listener->address);
    struct stat status;
    if (lstat(path, &status) == 0) {
        if (!S_ISSOCK(status.st_mode))
            return refuse(listener, LISTEN_SOCKET_FAILED,
                          "that path exists and is not a socket; move it, or choose another",
                          error);
        if (!is_stale(&listener->address) || (unlink(path) != 0 && errno != ENOENT))
            return refuse_for_errno(listener, error);
        listener->replaced_stale_file = true;
    }

    mode_t usual_mask = umask(0777 & ~listener->mode);
    bool bound = bind_address(listener);
    umask(usual_mask);
    if (!bound || lstat(path, &status) != 0)
        return refuse_for_errno(listener, error);
    note_own_file(listener, &status);

    if ((owner && lchown(path, owner->uid, owner->gid) != 0) || listen(listener->fd, BACKLOG) != 0)
        return refuse_for_errno(listener, error);
    return LISTEN_SOCKET_OPEN;
}

/* Locks the socket's folder. Without the lock, when two brokers start together, one could mistake
 * the other's new socket for a stale one. Other programs may lock this folder too, so after a short
 * wait it goes on without the lock. Returns a descriptor to close, or -1. */
static int lock_folder(struct text folder)
{
    char path[ADDRESS_TEXT_BYTES];
    (void)snprintf(path, sizeof path, "%.*s.", TEXT_FORMAT(folder));
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (int i = 0; fd >= 0 && i < FOLDER_LOCK_TRIES && flock(fd, LOCK_EX | LOCK_NB) != 0; i++)
        usleep(FOLDER_LOCK_PAUSE_US);
    return fd;
}

static enum listen_socket_result listen_in_folder(struct listen_socket *listener,
                                                  const struct file_owner *owner,
                                                  struct error *error)
{
    const char *path = path_of(&listener->address), *slash = strrchr(path, '/');
    struct text folder = {path, slash ? (size_t)(slash + 1 - path) : 0};
    if (!folder_create(folder, 0755, owner))
        return refuse_for_errno(listener, error);
    int lock = lock_folder(folder);
    enum listen_socket_result result = listen_on_file(listener, owner, error);
    if (lock >= 0)
        close(lock);
    return result;
}

enum listen_socket_result listen_socket_bind(struct listen_socket *listener,
                                             const struct file_owner *owner, struct error *error)
{
    listener->fd =
        socket(listener->address.storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (listener->fd < 0)
        return refuse_for_errno(listener, error);
    enum listen_socket_result result = is_unix(&listener->address)
                                           ? listen_in_folder(listener, owner, error)
                                           : listen_on_port(listener, error);
    if (result != LISTEN_SOCKET_OPEN)
        listen_socket_close(listener);
    return result;
}

/* Returns the port if the address means "every interface", and otherwise 0. */
static uint16_t wildcard_port(const struct address *address)
{
    static const struct ip any_v6, any_v4 = {{[10] = 0xff, [11] = 0xff}};
    struct ip ip;
    uint16_t port;
    bool is_any = address_to_ip(address, &ip, &port) &&
                  (memcmp(&ip, &any_v6, sizeof ip) == 0 || memcmp(&ip, &any_v4, sizeof ip) == 0);
    return is_any ? port : 0;
}

static bool is_same_file(const struct address *a, const struct address *b)
{
    struct stat a_status, b_status;
    return stat(path_of(a), &a_status) == 0 && stat(path_of(b), &b_status) == 0 &&
           a_status.st_dev == b_status.st_dev && a_status.st_ino == b_status.st_ino;
}

/* systemd's "ListenStream=8080" gives a socket on [::]:8080 that accepts IPv4 too. Such a socket
 * also matches a configured 0.0.0.0:8080. */
static bool covers_ipv4(int fd, const struct address *held, const struct address *wanted)
{
    int v6_only = 1;
    socklen_t length = sizeof v6_only;
    return wildcard_port(held) != 0 && wildcard_port(held) == wildcard_port(wanted) &&
           getsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &v6_only, &length) == 0 && !v6_only;
}

bool listen_socket_adopt(struct listen_socket *listener, int fd, enum socket_origin origin)
{
    const struct address *wanted = &listener->address;
    struct address held = {.length = sizeof held.storage};
    if (sd_is_socket(fd, AF_UNSPEC, SOCK_STREAM, 1) <= 0 ||
        getsockname(fd, (struct sockaddr *)&held.storage, &held.length) != 0)
        return false;
    if (!address_equals(&held, wanted) && !covers_ipv4(fd, &held, wanted) &&
        !(is_unix(&held) && is_unix(wanted) && is_same_file(&held, wanted)))
        return false;
    if (fcntl(fd, F_SETFL, O_NONBLOCK) != 0 || (!is_unix(&held) && !tune_tcp(fd)))
        return false;
    listener->fd = fd;
    listener->origin = origin;
    return true;
}

void listen_socket_own_file(struct listen_socket *listener)
{
    struct stat status;
    if (is_unix(&listener->address) && lstat(path_of(&listener->address), &status) == 0)
        note_own_file(listener, &status);
}

void listen_socket_close(struct listen_socket *listener)
{
    struct stat status;
    const char *path = path_of(&listener->address);
    /* The unlink may fail after root was given up. The next start then replaces the file. */
    if (listener->file.is_ours && lstat(path, &status) == 0 &&
        status.st_dev == listener->file.device && status.st_ino == listener->file.inode)
        (void)unlink(path);
    listener->file.is_ours = false;
    if (listener->fd >= 0)
        close(listener->fd);
    listener->fd = -1;
}
