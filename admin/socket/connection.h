/* One connection to an admin socket. It frees itself once the peer has finished and has been
 * answered. A client that sends faster than it reads, or than the log takes, is not read. */
#pragma once

#include "base/util/buffer.h"
#include "base/util/list.h"

struct admin;

/* The clients of one listening socket. */
struct admin_connections {
    struct admin *admin;
    bool is_publish_socket;
    struct list all;
    size_t count;
    size_t input_bytes;    /* held by all of them together */
    struct buffer scratch; /* for the call being parsed */
};

void admin_connections_init(struct admin_connections *connections, struct admin *admin,
                            bool is_publish_socket);
/* Writes what replies it can without waiting, and closes them all. */
void admin_connections_close(struct admin_connections *connections);

/* Takes over `fd`, which is non-blocking, even on failure. */
void admin_connections_add(struct admin_connections *connections, int fd);

/* Those that waited for the host to take publishes again go on. */
void admin_connections_resume(struct admin_connections *connections);
