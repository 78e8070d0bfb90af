/* Finds and connects to the broker's admin socket, and moves bytes over it without blocking. */
#include "admin/ssectl/client/admin_socket.h"

#include "admin/ssectl/output/format.h"
#include "base/config/default_paths.h"
#include "base/os/address.h"
#include "base/util/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MAX_REPLY_BYTES (256u << 20)

/* Returns 0 or an errno value. connect() blocks only while the broker's listen queue is full. */
static int connect_to(struct connection *connection, const char *path)
{
    (void)snprintf(connection->path, sizeof connection->path, "%s", path);
    struct address address;
    if (!address_from_path(path, &address))
        return path[0] ? ENAMETOOLONG : ENOENT;
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return errno;
    struct timeval timeout = clock_timeval(connection->timeout_ms);
    if (setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) != 0 ||
        connect(fd, (const struct sockaddr *)&address.storage, address.length) != 0 ||
        fcntl(fd, F_SETFL, O_NONBLOCK) != 0) {
        int error_number = errno;
        close(fd);
        return error_number;
    }
    connection->fd = fd;
    return 0;
}

static bool fail_to_connect(struct connection *connection, int error_number)
{
    if (error_number == EAGAIN)
        return connection_time_out(connection);
    const char *advice = error_number == EACCES ? "join the socket's group, or use sudo"
                         : error_number == ECONNREFUSED
                             ? "no broker is listening there"
                             : "start the broker, or give its admin.socket with --socket";
    return error_set(&connection->error, ERROR_UNAVAILABLE, "cannot reach the broker at %s: %s; %s",
                     connection->path, strerror(error_number), advice);
}

static bool open_default(struct connection *connection)
{
    char paths[DEFAULT_ADMIN_SOCKETS_MAX][PATH_MAX];
    size_t count = default_admin_sockets(paths), telling = 0;
    int telling_error = ENOENT;
    for (size_t i = 0; i < count; i++) {
        if (!default_admin_socket_is_trusted(paths[i]))
            continue;
        int error_number = connect_to(connection, paths[i]);
        if (error_number == 0)
            return true;
        /* A broker exists here but is busy or denies us access. Report that, because the next path
         * could lead to a different broker. */
        if (error_number != ENOENT && error_number != ECONNREFUSED)
            return fail_to_connect(connection, error_number);
        if (telling_error == ENOENT && error_number != ENOENT) {
            telling = i;
            telling_error = error_number;
        }
    }
    memcpy(connection->path, paths[telling], strlen(paths[telling]) + 1);
    return fail_to_connect(connection, telling_error);
}

bool connection_open(struct connection *connection, const struct invocation *invocation)
{
    *connection = (struct connection){.fd = -1, .timeout_ms = invocation->timeout_ms};
    const char *path = invocation_value(invocation, "socket");
    const char *variable = getenv("SSE_BROKER_SOCKET");
    if (!path && !(variable && variable[0]))
        return open_default(connection);
    int error_number = connect_to(connection, path ? path : variable);
    return error_number == 0 || fail_to_connect(connection, error_number);
}

void connection_close(struct connection *connection)
{
    if (connection->fd >= 0)
        close(connection->fd);
    connection->fd = -1;
    buffer_free(&connection->output);
    buffer_free(&connection->input.bytes);
}

struct pollfd connection_pollfd(const struct connection *connection)
{
    return (struct pollfd){.fd = connection->fd,
                           .events = connection->output.length ? POLLIN | POLLOUT : POLLIN};
}

static bool lose(struct connection *connection, const char *cause)
{
    return error_set(&connection->error, ERROR_UNAVAILABLE, "lost the broker at %s: %s",
                     connection->path, cause);
}

bool connection_transfer(struct connection *connection)
{
    struct buffer *output = &connection->output;
    if (output->failed)
        return lose(connection, strerror(ENOMEM));
    if (output->length > 0) {
        ssize_t sent = send(connection->fd, output->bytes + connection->sent,
                            output->length - connection->sent, MSG_NOSIGNAL);
        if (sent > 0)
            connection->sent += (size_t)sent;
        else if (errno == EPIPE || errno == ECONNRESET)
            /* Drop the unsent bytes, but go on to read the broker's last replies. */
            connection->sent = output->length;
        else if (errno != EAGAIN && errno != EINTR)
            return lose(connection, strerror(errno));
        if (connection->sent > output->length / 2) {
            buffer_consume(output, connection->sent);
            connection->sent = 0;
        }
    }

    ssize_t count = lines_read(&connection->input, connection->fd);
    if (count == 0)
        return lose(connection, "it closed the connection");
    if (count < 0 && errno != EAGAIN && errno != EINTR)
        return lose(connection, strerror(errno));
    return lines_waiting(&connection->input) <= MAX_REPLY_BYTES ||
           lose(connection, "its reply is too long");
}

bool connection_time_out(struct connection *connection)
{
    return error_set(&connection->error, ERROR_TIMEOUT,
                     "the broker at %s did not answer within %s; it may be stopped or hung",
                     connection->path, label_duration(connection->timeout_ms).text);
}

bool connection_receive(struct connection *connection, struct text *line)
{
    while (!lines_take(&connection->input, line)) {
        struct pollfd ready = connection_pollfd(connection);
        if (poll_for(&ready, 1, connection->timeout_ms) <= 0)
            return connection_time_out(connection);
        if (!connection_transfer(connection))
            return false;
    }
    return true;
}

enum status connection_complain(const struct connection *connection)
{
    complain("%s", connection->error.message);
    return STATUS_UNREACHABLE;
}

int poll_for(struct pollfd *fds, nfds_t count, uint64_t timeout_ms)
{
    int ready;
    do
        ready = poll(fds, count, (int)min_u64(timeout_ms, INT_MAX));
    while (ready < 0 && errno == EINTR);
    return ready;
}
