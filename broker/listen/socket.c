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
/* Without this bound the kernel holds megabytes for each client that does not read. */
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

/* Accepted sockets inherit these, which spares workers two system calls a connection. */
static bool tune_tcp(int fd)
{
    return set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1) &&
           set_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, UNSENT_BYTES);
}

static enum endpoint_result refuse(const struct endpoint *endpoint, enum endpoint_result result,
                                   const char *cause, struct error *error)
{
    char address[ADDRESS_TEXT_BYTES];
    address_format(&endpoint->address, address);
    error_set(error, ERROR_UNAVAILABLE, "%s: cannot listen on %s: %s", endpoint->key, address,
              cause);
    return result;
}

static enum endpoint_result refuse_for_errno(const struct endpoint *endpoint, struct error *error)
{
    if (errno == EADDRINUSE)
        return refuse(endpoint, ENDPOINT_IN_USE,
                      "the address is already in use; is another broker running?", error);
    if (errno == EADDRNOTAVAIL)
        return refuse(endpoint, ENDPOINT_FAILED, "this machine has no such address", error);
    return refuse(endpoint, ENDPOINT_FAILED, strerror(errno), error);
}

static bool bind_address(const struct endpoint *endpoint)
{
    const struct address *address = &endpoint->address;
    return bind(endpoint->fd, (const struct sockaddr *)&address->storage, address->length) == 0;
}

static enum endpoint_result listen_on_port(struct endpoint *endpoint, struct error *error)
{
    int fd = endpoint->fd;
    bool is_v6 = endpoint->address.storage.ss_family == AF_INET6;
    if (set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1) && tune_tcp(fd) &&
        (!is_v6 || set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, endpoint->v6_only)) &&
        bind_address(endpoint) && listen(fd, BACKLOG) == 0)
        return ENDPOINT_OPEN;
    return refuse_for_errno(endpoint, error);
}

/* Only a refusal shows that nobody listens. Otherwise false, with errno set. */
static bool is_abandoned(const struct address *address)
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

static enum endpoint_result listen_on_file(struct endpoint *endpoint, const struct account *owner,
                                           struct error *error)
{
    const char *path = path_of(&endpoint->address);
    struct stat status;
    if (lstat(path, &status) == 0) {
        if (!S_ISSOCK(status.st_mode))
            return refuse(endpoint, ENDPOINT_FAILED,
                          "that path exists and is not a socket; move it, or choose another",
                          error);
        if (!is_abandoned(&endpoint->address) || (unlink(path) != 0 && errno != ENOENT))
            return refuse_for_errno(endpoint, error);
        endpoint->replaced_stale_file = true;
    }

    mode_t usual_mask = umask(0777 & ~endpoint->mode);
    bool bound = bind_address(endpoint);
    umask(usual_mask);
    if (!bound || lstat(path, &status) != 0)
        return refuse_for_errno(endpoint, error);
    endpoint->file.is_ours = true;
    endpoint->file.device = status.st_dev;
    endpoint->file.inode = status.st_ino;

    if ((owner->switches && lchown(path, owner->uid, owner->gid) != 0) ||
        listen(endpoint->fd, BACKLOG) != 0)
        return refuse_for_errno(endpoint, error);
    return ENDPOINT_OPEN;
}

/* Of two brokers that start together, one could take the other's new socket for a stale one. The
 * folder is not ours alone, so whoever keeps it locked is not waited for. Returns -1 or a
 * descriptor to close. */
static int lock_folder(struct text folder)
{
    char path[ADDRESS_TEXT_BYTES];
    (void)snprintf(path, sizeof path, "%.*s.", TEXT_FORMAT(folder));
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (int i = 0; fd >= 0 && i < FOLDER_LOCK_TRIES && flock(fd, LOCK_EX | LOCK_NB) != 0; i++)
        usleep(FOLDER_LOCK_PAUSE_US);
    return fd;
}

static enum endpoint_result listen_in_folder(struct endpoint *endpoint, const struct account *owner,
                                             struct error *error)
{
    const char *path = path_of(&endpoint->address), *slash = strrchr(path, '/');
    struct text folder = {path, slash ? (size_t)(slash + 1 - path) : 0};
    if (!account_make_folder(owner, folder, 0755))
        return refuse_for_errno(endpoint, error);
    int lock = lock_folder(folder);
    enum endpoint_result result = listen_on_file(endpoint, owner, error);
    if (lock >= 0)
        close(lock);
    return result;
}

enum endpoint_result endpoint_bind(struct endpoint *endpoint, const struct account *owner,
                                   struct error *error)
{
    endpoint->fd =
        socket(endpoint->address.storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (endpoint->fd < 0)
        return refuse_for_errno(endpoint, error);
    enum endpoint_result result = is_unix(&endpoint->address)
                                      ? listen_in_folder(endpoint, owner, error)
                                      : listen_on_port(endpoint, error);
    if (result != ENDPOINT_OPEN)
        endpoint_close(endpoint);
    return result;
}

/* The port, if the address stands for every interface; otherwise 0. */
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

/* "ListenStream=8080" gives [::]:8080 for both families, which serves for 0.0.0.0:8080 too. */
static bool covers_ipv4(int fd, const struct address *held, const struct address *wanted)
{
    int v6_only = 1;
    socklen_t length = sizeof v6_only;
    return wildcard_port(held) != 0 && wildcard_port(held) == wildcard_port(wanted) &&
           getsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &v6_only, &length) == 0 && !v6_only;
}

bool endpoint_adopt(struct endpoint *endpoint, int fd)
{
    const struct address *wanted = &endpoint->address;
    struct address held = {.length = sizeof held.storage};
    if (sd_is_socket(fd, AF_UNSPEC, SOCK_STREAM, 1) <= 0 ||
        getsockname(fd, (struct sockaddr *)&held.storage, &held.length) != 0)
        return false;
    if (!address_equals(&held, wanted) && !covers_ipv4(fd, &held, wanted) &&
        !(is_unix(&held) && is_unix(wanted) && is_same_file(&held, wanted)))
        return false;
    if (fcntl(fd, F_SETFL, O_NONBLOCK) != 0 || (!is_unix(&held) && !tune_tcp(fd)))
        return false;
    endpoint->fd = fd;
    endpoint->inherited = true;
    return true;
}

void endpoint_close(struct endpoint *endpoint)
{
    struct stat status;
    const char *path = path_of(&endpoint->address);
    /* If this fails, as it may after giving up root, the next start replaces the file. */
    if (endpoint->file.is_ours && lstat(path, &status) == 0 &&
        status.st_dev == endpoint->file.device && status.st_ino == endpoint->file.inode)
        (void)unlink(path);
    endpoint->file.is_ours = false;
    if (endpoint->fd >= 0)
        close(endpoint->fd);
    endpoint->fd = -1;
}
