/* The connections of one admin socket. A connection frees itself once its client has stopped
 * sending and has received every reply. It applies back-pressure: it stops reading when the client
 * sends faster than it reads the replies, or faster than the log accepts events.
 *
 * The connections of a socket share limits on their number, on their memory, and on their work in
 * one turn of the loop. docs/reference/admin-socket.md lists them. */
#pragma once

#include "base/util/buffer.h"
#include "base/util/list.h"

struct admin;
struct event;

struct admin_connections {
    struct admin *admin;
    bool is_publish_socket;
    struct list all;
    size_t count, operator_only_count, yielding_count;
    size_t input_bytes, output_bytes; /* the memory of all their buffers together */
    struct buffer scratch;            /* for the request that is being parsed */
    struct event *check_timer, *next_turn;
};

/* Returns false if memory runs out. Call admin_connections_close even then. */
bool admin_connections_init(struct admin_connections *connections, struct admin *admin,
                            bool is_publish_socket);
/* Writes the replies that can be written without blocking, and closes every connection. */
void admin_connections_close(struct admin_connections *connections);

/* Serves a new client, or refuses it if the socket is full. Takes ownership of the non-blocking
 * `fd`. Returns NULL if it was refused. */
struct admin_connection *admin_connections_add(struct admin_connections *connections, int fd);

/* Wakes the connections that were waiting for the master to accept publishes again. */
void admin_connections_resume(struct admin_connections *connections);
