/* Finds and connects to the broker's admin socket, and moves bytes over it without blocking. */
#include "admin/ssectl/client/admin_socket.h"

#include "admin/ssectl/client/remote.h"
#include "admin/ssectl/output/format.h"
#include "base/config/config.h"
#include "base/config/default_paths.h"
#include "base/os/address.h"
#include "base/util/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define MAX_REPLY_BYTES (256u << 20)

/* Returns 0 or an errno value. connect() blocks only while the broker's listen queue is full. */
static int connect_to(struct admin_socket *admin, const char *path)
{
    (void)snprintf(admin->path, sizeof admin->path, "%s", path);
    struct address address;
    if (!address_from_path(path, &address))
        return path[0] ? ENAMETOOLONG : ENOENT;
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return errno;
    struct timeval timeout = clock_timeval(admin->timeout_ms);
    if (setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) != 0 ||
        connect(fd, (const struct sockaddr *)&address.storage, address.length) != 0 ||
        fcntl(fd, F_SETFL, O_NONBLOCK) != 0) {
        int error_number = errno;
        close(fd);
        return error_number;
    }
    admin->fd = fd;
    return 0;
}

static bool fail_to_connect(struct admin_socket *admin, int error_number)
{
    if (error_number == EAGAIN)
        return admin_socket_set_timeout_error(admin);
    const char *advice = error_number == EACCES ? "join the socket's group, or use sudo"
                         : error_number == ECONNREFUSED
                             ? "no broker is listening there"
                             : "start the broker, or give its admin.socket with --socket, or its "
                               "configuration with --config";
    return error_set(&admin->error, ERROR_UNAVAILABLE, "cannot reach the broker at %s: %s; %s",
                     admin->path, strerror(error_number), advice);
}

/* The last default path is that of the system's broker, whose configuration may name another. A
 * configuration that this user cannot read changes nothing. */
static size_t list_candidates(char paths[DEFAULT_ADMIN_SOCKETS_MAX + 1][PATH_MAX])
{
    size_t count = default_admin_sockets(paths);
    char configured[PATH_MAX];
    struct error ignored;
    if (!config_find_admin_socket(SYSTEM_CONFIG, configured, &ignored) || !configured[0])
        return count;
    memcpy(paths[count], paths[count - 1], PATH_MAX);
    memcpy(paths[count - 1], configured, PATH_MAX);
    return count + 1;
}

static bool open_default(struct admin_socket *admin)
{
    char paths[DEFAULT_ADMIN_SOCKETS_MAX + 1][PATH_MAX];
    size_t count = list_candidates(paths), reported = 0;
    int reported_error = ENOENT;
    for (size_t i = 0; i < count; i++) {
        if (!default_admin_socket_is_trusted(paths[i]))
            continue;
        int error_number = connect_to(admin, paths[i]);
        if (error_number == 0)
            return true;
        /* A broker exists here but is busy or denies us access. Report that, because the next path
         * could lead to a different broker. */
        if (error_number != ENOENT && error_number != ECONNREFUSED)
            return fail_to_connect(admin, error_number);
        if (reported_error == ENOENT && error_number != ENOENT) {
            reported = i;
            reported_error = error_number;
        }
    }
    memcpy(admin->path, paths[reported], strlen(paths[reported]) + 1);
    return fail_to_connect(admin, reported_error);
}

/* An unused eventfd is always writable and never readable. A caller's poll loop therefore calls
 * admin_socket_transfer exactly when there are requests to send. */
static bool open_remote(struct admin_socket *admin, const struct command_line *command_line)
{
    (void)snprintf(admin->path, sizeof admin->path, "%s", argument_value(command_line, "url"));
    admin->remote = remote_open(command_line, &admin->error);
    if (!admin->remote)
        return false;
    admin->fd = eventfd(0, EFD_CLOEXEC);
    return admin->fd >= 0 ||
           error_set(&admin->error, ERROR_UNAVAILABLE, "eventfd: %s", strerror(errno));
}

bool admin_socket_open(struct admin_socket *admin, const struct command_line *command_line)
{
    *admin = (struct admin_socket){.fd = -1, .timeout_ms = command_line->timeout_ms};
    if (argument_value(command_line, "url"))
        return open_remote(admin, command_line);
    const char *path = argument_value(command_line, "socket");
    const char *config_path = argument_value(command_line, "config");
    char configured[PATH_MAX];
    if (!path && config_path) {
        if (!config_find_admin_socket(config_path, configured, &admin->error))
            return false;
        path = configured[0] ? configured : NULL;
    }
    const char *variable = getenv("SSE_BROKER_SOCKET");
    if (!path && !(variable && variable[0]))
        return open_default(admin);
    int error_number = connect_to(admin, path ? path : variable);
    return error_number == 0 || fail_to_connect(admin, error_number);
}

void admin_socket_close(struct admin_socket *admin)
{
    if (admin->fd >= 0)
        close(admin->fd);
    admin->fd = -1;
    remote_close(admin->remote);
    admin->remote = NULL;
    buffer_free(&admin->output);
    buffer_free(&admin->input.bytes);
}

struct pollfd admin_socket_pollfd(const struct admin_socket *admin)
{
    return (struct pollfd){.fd = admin->fd,
                           .events = admin->output.length ? POLLIN | POLLOUT : POLLIN};
}

static bool fail_lost(struct admin_socket *admin, const char *cause)
{
    return error_set(&admin->error, ERROR_UNAVAILABLE, "lost the broker at %s: %s", admin->path,
                     cause);
}

bool admin_socket_transfer(struct admin_socket *admin)
{
    struct buffer *output = &admin->output;
    if (output->failed)
        return fail_lost(admin, strerror(ENOMEM));
    if (admin->remote) {
        bool is_answered =
            remote_exchange(admin->remote, buffer_text(output), &admin->input, &admin->error);
        buffer_clear(output);
        return is_answered && (!admin->input.bytes.failed || fail_lost(admin, strerror(ENOMEM)));
    }
    if (output->length > 0) {
        ssize_t sent = send(admin->fd, output->bytes + admin->sent, output->length - admin->sent,
                            MSG_NOSIGNAL);
        if (sent > 0)
            admin->sent += (size_t)sent;
        else if (errno == EPIPE || errno == ECONNRESET)
            /* Drop the unsent bytes, but go on to read the broker's last replies. */
            admin->sent = output->length;
        else if (errno != EAGAIN && errno != EINTR)
            return fail_lost(admin, strerror(errno));
        if (admin->sent > output->length / 2) {
            buffer_consume(output, admin->sent);
            admin->sent = 0;
        }
    }

    ssize_t count = line_reader_read(&admin->input, admin->fd);
    if (count == 0)
        return fail_lost(admin, "it closed the connection");
    if (count < 0 && errno != EAGAIN && errno != EINTR)
        return fail_lost(admin, strerror(errno));
    return line_reader_buffered(&admin->input) <= MAX_REPLY_BYTES ||
           fail_lost(admin, "its reply is too long");
}

bool admin_socket_set_timeout_error(struct admin_socket *admin)
{
    return error_set(&admin->error, ERROR_TIMEOUT,
                     "the broker at %s did not answer within %s; it may be stopped or hung",
                     admin->path, format_duration(admin->timeout_ms).text);
}

bool admin_socket_receive(struct admin_socket *admin, struct text *line)
{
    while (!line_reader_take(&admin->input, line)) {
        struct pollfd ready = admin_socket_pollfd(admin);
        if (poll_retrying(&ready, 1, admin->timeout_ms) <= 0)
            return admin_socket_set_timeout_error(admin);
        if (!admin_socket_transfer(admin))
            return false;
    }
    return true;
}

enum status admin_socket_print_error(const struct admin_socket *admin)
{
    print_error("%s", admin->error.message);
    return STATUS_UNREACHABLE;
}

int poll_retrying(struct pollfd *fds, nfds_t count, uint64_t timeout_ms)
{
    int ready;
    do
        ready = poll(fds, count, (int)min_u64(timeout_ms, INT_MAX));
    while (ready < 0 && errno == EINTR);
    return ready;
}
