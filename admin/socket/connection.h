/* The connections of an admin socket. A connection frees itself once its client has stopped sending
 * and has received every reply. It applies back-pressure: it stops reading when the client sends
 * faster than it reads the replies, or faster than the log accepts events. */
#pragma once

#include "base/util/buffer.h"
#include "base/util/list.h"

struct admin;

/* All the connections of one listening socket. */
struct admin_connections {
    struct admin *admin;
    bool is_publish_socket;
    struct list all;
    size_t count;
    size_t input_bytes;    /* the memory of all their input buffers together */
    struct buffer scratch; /* for the request that is being parsed */
};

void admin_connections_init(struct admin_connections *connections, struct admin *admin,
                            bool is_publish_socket);
/* Writes the replies that can be written without blocking, and closes every connection. */
void admin_connections_close(struct admin_connections *connections);

/* Adds a connection. Takes ownership of the non-blocking `fd`, even on failure. */
void admin_connections_add(struct admin_connections *connections, int fd);

/* Wakes the connections that were waiting for the master to accept publishes again. */
void admin_connections_resume(struct admin_connections *connections);
