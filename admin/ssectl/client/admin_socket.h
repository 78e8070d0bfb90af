/* A connection to the broker's admin socket. With --url, the same requests go to the HTTP API
 * instead. No call waits longer than the timeout.
 *
 * A call that returns false has stored the cause in `error`. The connection must then be closed. */
#pragma once

#include "admin/ssectl/client/command_line.h"
#include "admin/ssectl/client/line_reader.h"
#include "base/util/error.h"

#include <limits.h>
#include <poll.h>

struct admin_socket {
    int fd;                /* -1 when closed */
    char path[PATH_MAX];   /* or the URL */
    struct remote *remote; /* NULL without --url */
    uint64_t timeout_ms;
    struct buffer output;     /* the caller appends requests here, one per line */
    size_t sent;              /* how many bytes of `output` have been sent */
    struct line_reader input; /* the caller takes reply lines from here */
    struct error error;
};

/* Uses the first of --url, --socket, the admin.socket of --config, and $SSE_BROKER_SOCKET that is
 * given, or else tries each default path. Call admin_socket_close even if this fails. */
bool admin_socket_open(struct admin_socket *admin, const struct command_line *command_line);
void admin_socket_close(struct admin_socket *admin);

/* Sends the queued requests and waits for the next reply line. */
bool admin_socket_receive(struct admin_socket *admin, struct text *line);

/* For a caller with its own poll loop: poll the returned descriptor, then call
 * admin_socket_transfer, which sends and receives what it can without waiting. With --url, it
 * waits for the replies. */
struct pollfd admin_socket_pollfd(const struct admin_socket *admin);
bool admin_socket_transfer(struct admin_socket *admin);
/* Sets `error` to say that the broker did not answer in time. Always returns false. */
bool admin_socket_set_timeout_error(struct admin_socket *admin);

/* Prints `error`. Returns STATUS_UNREACHABLE. */
enum status admin_socket_print_error(const struct admin_socket *admin);

/* Like poll(2), but retries after a signal and accepts a timeout of any size. */
int poll_retrying(struct pollfd *fds, nfds_t count, uint64_t timeout_ms);
