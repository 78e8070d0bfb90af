/* Lists the configured addresses, matches inherited sockets to them, and binds the rest. */
#include "broker/listen/listeners.h"

#include "base/config/default_paths.h"
#include "base/util/clock.h"

#include <fcntl.h>
#include <stdlib.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

/* How long to retry an address that is in use: a killed process needs a moment to release it. A
 * stale admin socket shows that a master has died, so its workers are then given longer to exit. */
#define BIND_TIMEOUT_MS 1000
#define BIND_TIMEOUT_AFTER_CRASH_MS 10000
#define LONGEST_PAUSE_MS 100
/* The name of our sockets in systemd's descriptor store. */
#define STORED_NAME "stored-listener"

static uint16_t port_in_family(const struct address *address, sa_family_t family)
{
    struct ip ip;
    uint16_t port;
    return address->storage.ss_family == family && address_to_ip(address, &ip, &port) ? port : 0;
}

static bool shares_port_with_ipv4(const struct listeners *listeners, const struct address *address)
{
    uint16_t port = port_in_family(address, AF_INET6);
    for (size_t i = 0; port != 0 && i < listeners->count; i++)
        if (port_in_family(&listeners->sockets[i].address, AF_INET) == port)
            return true;
    return false;
}

static void add(struct listeners *listeners, const char *key, struct address address, mode_t mode)
{
    listeners->sockets[listeners->count++] = (struct listen_socket){
        .key = key, .address = address, .mode = mode, .fd = -1, .origin = SOCKET_BOUND};
}

static bool add_path(struct listeners *listeners, const char *key, const char *path,
                     struct error *error)
{
    struct address address = {0};
    if (path && !address_from_path(path, &address))
        return error_set(error, ERROR_BAD_CONFIG,
                         "%s: %s is too long for a socket; choose a shorter path", key, path);
    add(listeners, key, address, 0660);
    return true;
}

static bool list_configured_sockets(struct listeners *listeners, const struct config *config,
                                    struct error *error)
{
    if (!add_path(listeners, "admin.socket", config->admin.socket, error) ||
        !add_path(listeners, "admin.publish_socket", config->admin.publish_socket, error))
        return false;
    add(listeners, "admin.http", config->admin.http, 0660);
    /* Any local user may connect to a public socket file, as to a loopback port, unless the
     * listener allows publishing without a token. */
    for (size_t i = 0; i < config->listener_count; i++)
        add(listeners, "listen", config->listeners[i].address,
            config->listeners[i].open_publish ? 0660 : 0666);
    for (size_t i = 0; i < listeners->count; i++)
        listeners->sockets[i].v6_only =
            shares_port_with_ipv4(listeners, &listeners->sockets[i].address);
    return true;
}

static bool needs_opening(const struct listen_socket *listener)
{
    return listener->fd < 0 && listener->address.storage.ss_family != AF_UNSPEC;
}

static bool adopt(struct listeners *listeners, int fd, enum socket_origin origin)
{
    for (size_t i = 0; i < listeners->count; i++)
        if (needs_opening(&listeners->sockets[i]) &&
            listen_socket_adopt(&listeners->sockets[i], fd, origin))
            return true;
    return false;
}

static void empty_descriptor_store(void)
{
    (void)sd_notify(false, "FDSTOREREMOVE=1\nFDNAME=" STORED_NAME);
}

static void close_unused(int fd, enum socket_origin origin)
{
    struct listen_socket unused = {.fd = fd, .address.length = sizeof unused.address.storage};
    char text[ADDRESS_TEXT_BYTES] = "not a socket";
    if (getsockname(fd, (struct sockaddr *)&unused.address.storage, &unused.address.length) == 0)
        address_format(&unused.address, text);
    if (origin == SOCKET_UNIT)
        logging_warning("inherited descriptor %d (%s) matches no configured address, so nobody "
                        "answers there; disable the socket unit, or make it agree with the "
                        "configuration",
                        fd, text);
    else
        logging_info("no longer listening on %s", text);
    if (origin == SOCKET_BOUND)
        listen_socket_own_file(&unused);
    listen_socket_close(&unused);
}

static bool adopt_from_systemd(struct listeners *listeners, struct error *error)
{
    char **names = NULL;
    int count = sd_listen_fds_with_names(true, &names);
    if (count < 0)
        return error_set(error, ERROR_UNAVAILABLE,
                         "cannot take the sockets that LISTEN_FDS announces: %s", strerror(-count));
    for (int i = 0; i < count; i++) {
        enum socket_origin origin =
            strcmp(names[i], STORED_NAME) == 0 ? SOCKET_STORED : SOCKET_UNIT;
        free(names[i]);
        if (adopt(listeners, SD_LISTEN_FDS_START + i, origin))
            continue;
        close_unused(SD_LISTEN_FDS_START + i, origin);
        /* systemd must close its copy too, because a new address may need the same port. */
        if (origin == SOCKET_STORED)
            empty_descriptor_store();
    }
    free((void *)names);
    return true;
}

static void adopt_passed(struct listeners *listeners, const struct passed_sockets *passed)
{
    for (const struct passed_socket *item = passed->items; item < passed->items + passed->count;
         item++) {
        (void)fcntl(item->fd, F_SETFD, FD_CLOEXEC);
        if (!adopt(listeners, item->fd, item->origin))
            listeners->unused.items[listeners->unused.count++] = *item;
    }
}

static bool bind_with_retries(struct listen_socket *listener, const struct file_owner *owner,
                              uint64_t timeout_ms, struct error *error)
{
    uint64_t deadline_ms = clock_monotonic_ms() + timeout_ms;
    for (uint64_t pause_ms = 2;; pause_ms = min_u64(pause_ms * 2, LONGEST_PAUSE_MS)) {
        enum listen_socket_result result = listen_socket_bind(listener, owner, error);
        if (result != LISTEN_SOCKET_IN_USE || clock_monotonic_ms() >= deadline_ms)
            return result == LISTEN_SOCKET_OPEN;
        usleep((useconds_t)(pause_ms * 1000));
    }
}

static bool bind_the_rest(struct listeners *listeners, const struct file_owner *owner,
                          struct error *error)
{
    for (size_t i = 0; i < listeners->count; i++) {
        bool crashed = listeners->sockets[LISTENER_ADMIN].replaced_stale_file;
        if (needs_opening(&listeners->sockets[i]) &&
            !bind_with_retries(&listeners->sockets[i], owner,
                               crashed ? BIND_TIMEOUT_AFTER_CRASH_MS : BIND_TIMEOUT_MS, error))
            return false;
    }
    return true;
}

bool listeners_open(struct listeners *listeners, const struct config *config,
                    const struct file_owner *owner, const struct passed_sockets *passed,
                    struct error *error)
{
    if (!list_configured_sockets(listeners, config, error) || !adopt_from_systemd(listeners, error))
        return false;
    adopt_passed(listeners, passed);

    bool bound = bind_the_rest(listeners, owner, error);
    /* Check the folder's owner after binding. Until the folder exists, another user could create
     * it. */
    if (!default_admin_socket_is_trusted(config->admin.socket))
        return error_set(error, ERROR_UNAVAILABLE,
                         "admin.socket: the folder of %s belongs to another user; choose a path",
                         config->admin.socket);
    return bound;
}

/* FDSTORE holds the size of the unit's descriptor store. */
static void store_tcp_sockets(struct listeners *listeners)
{
    if (!getenv("FDSTORE"))
        return;
    empty_descriptor_store();
    for (size_t i = 0; i < listeners->count; i++) {
        struct listen_socket *listener = &listeners->sockets[i];
        if (listener->fd < 0 || listener->origin == SOCKET_UNIT ||
            listener->address.storage.ss_family == AF_UNIX)
            continue;
        int sent =
            sd_pid_notify_with_fds(0, false, "FDSTORE=1\nFDNAME=" STORED_NAME, &listener->fd, 1);
        listener->origin = sent > 0 ? SOCKET_STORED : SOCKET_BOUND;
    }
}

void listeners_commit(struct listeners *listeners)
{
    for (size_t i = 0; i < listeners->unused.count; i++)
        close_unused(listeners->unused.items[i].fd, listeners->unused.items[i].origin);
    listeners->unused.count = 0;
    for (size_t i = 0; i < listeners->count; i++)
        if (listeners->sockets[i].origin == SOCKET_BOUND)
            listen_socket_own_file(&listeners->sockets[i]);
    store_tcp_sockets(listeners);
}

struct passed_sockets listeners_to_pass(const struct listeners *listeners)
{
    struct passed_sockets passed = {0};
    for (size_t i = 0; i < listeners->count; i++)
        if (listeners->sockets[i].fd >= 0)
            passed.items[passed.count++] =
                (struct passed_socket){listeners->sockets[i].fd, listeners->sockets[i].origin};
    return passed;
}

static void log_public(const struct listen_socket *listener, const struct config_listener *config,
                       const char *address)
{
    const char *origin = listener->origin == SOCKET_UNIT ? " (inherited)" : "";
    const char *publishing = config->open_publish ? ", publishing without a token" : "";
    if (listener->address.storage.ss_family == AF_UNIX)
        logging_info("listening on %s%s%s%s", address, origin,
                     config->tls.cert.path ? " with TLS" : "", publishing);
    else
        logging_info("listening on %s://%s%s%s", config->tls.cert.path ? "https" : "http", address,
                     origin, publishing);
}

void listeners_log(const struct listeners *listeners, const struct config *config)
{
    for (size_t i = 0; i < listeners->count; i++) {
        const struct listen_socket *listener = &listeners->sockets[i];
        const char *origin = listener->origin == SOCKET_UNIT ? " (inherited)" : "";
        char address[ADDRESS_TEXT_BYTES];
        if (listener->fd < 0)
            continue;
        address_format(&listener->address, address);
        if (i >= LISTENER_FIRST_PUBLIC)
            log_public(listener, &config->listeners[i - LISTENER_FIRST_PUBLIC], address);
        else if (i == LISTENER_STATUS)
            logging_info("status page on http://%s/%s", address, origin);
        else
            logging_info("%s socket on %s%s", i == LISTENER_ADMIN ? "admin" : "publish", address,
                         origin);
    }
}

void listeners_close_public(struct listeners *listeners)
{
    for (size_t i = LISTENER_FIRST_PUBLIC; i < listeners->count; i++) {
        close(listeners->sockets[i].fd);
        listeners->sockets[i].fd = -1;
    }
}

void listeners_close(struct listeners *listeners)
{
    /* Close in reverse order, so that the admin socket is last. A script that sees it disappear can
     * then rely on the other addresses being free. */
    while (listeners->count > 0)
        listen_socket_close(&listeners->sockets[--listeners->count]);
}
