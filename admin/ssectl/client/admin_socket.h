/* A connection to the broker's admin socket. No call waits longer than the timeout.
 *
 * A call that returns false has put the cause in `problem`; the connection is then only good for
 * closing. */
#pragma once

#include "admin/ssectl/cli/command.h"
#include "admin/ssectl/client/line_reader.h"
#include "base/util/error.h"

#include <limits.h>
#include <poll.h>

struct connection {
    int fd; /* -1 when closed */
    char path[PATH_MAX];
    uint64_t timeout_ms;
    struct buffer output; /* append requests here, a line each */
    size_t sent;          /* of the output */
    struct lines input;   /* take replies from here */
    struct error error;
};

/* Tries --socket, or $SSE_BROKER_SOCKET, or each default place. Close it even if this fails. */
bool connection_open(struct connection *connection, const struct invocation *invocation);
void connection_close(struct connection *connection);

/* Sends what is queued, and waits for the next line. */
bool connection_receive(struct connection *connection, struct text *line);

/* For a caller with its own loop: poll this, then transfer what can be moved without waiting. */
struct pollfd connection_pollfd(const struct connection *connection);
bool connection_transfer(struct connection *connection);
/* Records that the broker has been silent for the timeout. Always false. */
bool connection_time_out(struct connection *connection);

/* Prints the problem. Returns STATUS_UNREACHABLE. */
enum status connection_complain(const struct connection *connection);

/* poll(2) that carries on after a signal, and takes any timeout. */
int poll_for(struct pollfd *fds, nfds_t count, uint64_t timeout_ms);
