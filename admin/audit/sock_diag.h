/* The kernel as a witness, through NETLINK_SOCK_DIAG. It answers within the call: nothing waits. */
#pragma once

#include "admin/audit/rules.h"

struct sock_diag;

/* Tests each kind of socket on one of its own, since "no such socket" is also what a kernel that
 * lacks the module says. NULL without memory. */
struct sock_diag *sock_diag_new(void);
void sock_diag_free(struct sock_diag *diag);

/* Whether sockets of this address family can be asked about. */
bool sock_diag_supports(const struct sock_diag *diag, int family);

/* A socket that is bound to a network device is found only by naming the device. With
 * `is_thorough`, each one is tried before the socket is called gone. */
struct socket_report sock_diag_look_up(struct sock_diag *diag, const struct socket_identity *socket,
                                       bool is_thorough);

/* A dump names the fine sockets of one family and local port (0 for AF_UNIX) far more cheaply than
 * lookups do, but may skip some. One runs at a time. False if it could not begin. */
bool sock_diag_begin_dump(struct sock_diag *diag, int family, uint16_t port);
/* Reads a hundred or so sockets. False once the dump is over, or has failed. */
bool sock_diag_read_dump(struct sock_diag *diag, void (*on_healthy)(void *context, uint64_t cookie),
                         void *context);
