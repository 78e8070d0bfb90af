/* Looks a host name up on a thread of its own, since getaddrinfo blocks. */
#pragma once

#include "base/os/address.h"

struct resolver_answer {
    int error_number; /* for gai_strerror; 0 for success */
    struct address address;
};

/* Returns a socket on which one struct resolver_answer will arrive; close it to give up. Of several
 * addresses, each `attempt` picks the next. -1, with errno set, on failure. */
int resolver_start(const char *host, uint16_t port, unsigned attempt);
