/* Where ssectl tail connects, and what it asks for there. */
#pragma once

#include "admin/ssectl/cli/command.h"
#include "base/os/address.h"
#include "base/util/buffer.h"

/* Starts as all zeros. The owner frees `target`. */
struct location {
    bool tls;
    char authority[280]; /* host[:port], as the Host header has it */
    char host[256];      /* without brackets */
    char port[8];
    struct address unix_socket; /* if not AF_UNSPEC, connect here */
    struct buffer target;       /* the path and the query */
};

/* From the command line, or if that has no URL, by asking the local broker where it listens.
 * Reports its own failures. */
enum status location_find(struct location *location, const struct invocation *invocation);
