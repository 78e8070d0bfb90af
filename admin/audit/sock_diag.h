/* The kernel as a witness, through NETLINK_SOCK_DIAG. It answers within the call: nothing waits. */
#pragma once

#include "admin/audit/rules.h"

struct sockdiag;

/* Tests each kind of socket on one of its own, since "no such socket" is also what a kernel that
 * lacks the module says. NULL without memory. */
struct sockdiag *sockdiag_new(void);
void sockdiag_free(struct sockdiag *diag);

/* Whether sockets of this address family can be asked about. */
bool sockdiag_knows(const struct sockdiag *diag, int family);

/* A socket that is bound to a network device is found only by naming the device. With
 * `is_thorough`, each one is tried before the socket is called gone. */
struct socket_report sockdiag_look_up(struct sockdiag *diag, const struct socket_identity *socket,
                                      bool is_thorough);

/* A dump names the fine sockets of one family and local port (0 for AF_UNIX) far more cheaply than
 * lookups do, but may skip some. One runs at a time. False if it could not begin. */
bool sockdiag_begin_dump(struct sockdiag *diag, int family, uint16_t port);
/* Reads a hundred or so sockets. False once the dump is over, or has failed. */
bool sockdiag_read_dump(struct sockdiag *diag, void (*fine)(void *context, uint64_t cookie),
                        void *context);
