/* Decides where ssectl tail connects and which path and query it requests. */
#pragma once

#include "admin/ssectl/cli/command.h"
#include "base/os/address.h"
#include "base/util/buffer.h"

/* Where to send a request. Initialise it to zero. The owner frees `target`. */
struct location {
    bool tls;
    char authority[280]; /* host[:port], as sent in the Host header */
    char host[256];      /* without the brackets of an IPv6 address */
    char port[8];
    struct address unix_socket; /* used instead of host and port, unless it is AF_UNSPEC */
    struct buffer target;       /* the path and the query */
};

/* Fills in the endpoint from the command line. If that has no URL, asks the local broker where it
 * listens. Prints its own errors. */
enum status location_find(struct location *location, const struct invocation *invocation);
