/* Collects what the kernel knows a connection by, so that the master's audit can look it up. */
#pragma once

#include "shm/streams/table_reader.h"

/* The cookie of the network namespace that a socket is in; 0 if the kernel does not report it. */
uint64_t socket_identity_namespace(int fd);

/* Adds the fields that only the audit needs to an identity that already has its family and peer.
 * `own_namespace` is the broker's namespace cookie. Once this has succeeded, calling it again makes
 * no system call. */
void socket_identity_complete(struct socket_identity *socket, int fd, uint64_t own_namespace);
