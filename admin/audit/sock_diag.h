/* Asks the kernel about the state of sockets, through NETLINK_SOCK_DIAG. The kernel answers during
 * the system call, so none of these functions waits. */
#pragma once

#include "admin/audit/rules.h"

struct sock_diag;

/* Opens the netlink sockets, and tests TCP and Unix lookups on sockets of its own. The test is
 * needed because a kernel without the tcp_diag or unix_diag module also answers "no such socket".
 * Returns NULL if memory runs out. */
struct sock_diag *sock_diag_new(void);
void sock_diag_free(struct sock_diag *diag);

/* Whether the kernel can be asked about sockets of this address family. */
bool sock_diag_supports(const struct sock_diag *diag, int family);

/* Reports the state of one socket. The kernel finds a socket that is bound to a network device only
 * if the query names that device. With `is_thorough`, every device is tried before the socket is
 * reported as gone. */
struct socket_report sock_diag_look_up(struct sock_diag *diag, const struct socket_identity *socket,
                                       bool is_thorough);

/* Starts a dump, which lists the healthy sockets of one family and local port (0 for AF_UNIX). A
 * dump is far cheaper than a lookup for each socket, but may skip some. Only one runs at a time.
 * Returns false if it could not be started. */
bool sock_diag_begin_dump(struct sock_diag *diag, int family, uint16_t port);
/* Reads about a hundred sockets of the dump, and calls `on_healthy` for each healthy one. Returns
 * false once the dump has ended or failed. */
bool sock_diag_read_dump(struct sock_diag *diag, void (*on_healthy)(void *context, uint64_t cookie),
                         void *context);
