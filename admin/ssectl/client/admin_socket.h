/* A connection to the broker's admin socket. No call waits longer than the timeout.
 *
 * A call that returns false has stored the cause in `error`. The connection must then be closed. */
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
    struct buffer output; /* the caller appends requests here, one per line */
    size_t sent;          /* how many bytes of `output` have been sent */
    struct lines input;   /* the caller takes reply lines from here */
    struct error error;
};

/* Connects to --socket, or else to $SSE_BROKER_SOCKET, or else tries each default path. Call
 * admin_socket_close even if this fails. */
bool connection_open(struct connection *connection, const struct invocation *invocation);
void connection_close(struct connection *connection);

/* Sends the queued requests and waits for the next reply line. */
bool connection_receive(struct connection *connection, struct text *line);

/* For a caller with its own poll loop: poll the returned descriptor, then call
 * admin_socket_transfer, which sends and receives what it can without waiting. */
struct pollfd connection_pollfd(const struct connection *connection);
bool connection_transfer(struct connection *connection);
/* Sets `error` to say that the broker did not answer in time. Always returns false. */
bool connection_time_out(struct connection *connection);

/* Prints `error`. Returns STATUS_UNREACHABLE. */
enum status connection_complain(const struct connection *connection);

/* Like poll(2), but retries after a signal and accepts a timeout of any size. */
int poll_for(struct pollfd *fds, nfds_t count, uint64_t timeout_ms);
