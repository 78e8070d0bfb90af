/* The state of one admin connection. connection.c serves it, and connection_set.c applies the
 * limits that all the connections of a socket share. */
#pragma once

#include "admin/commands/dispatch.h"
#include "admin/socket/connection_set.h"
#include "admin/socket/line_reader.h"

/* A connection may always hold this much of an unfinished line, and this much of replies. */
#define SMALL_BYTES (64u << 10)

/* Why a line is being discarded as it arrives. */
enum discard_cause {
    DISCARD_TOO_LONG,
    DISCARD_SOCKET_FULL, /* the socket's connections hold too much input together */
    DISCARD_TIMED_OUT,
};

struct admin_connection {
    struct list node;
    struct admin_connections *connections;
    int fd;
    struct event *readable, *writable, *wake;
    struct line_reader input;
    struct output_buffer output;
    struct reply_queue replies;
    enum discard_cause discard_cause;

    /* This connection's shares of the totals in struct admin_connections. */
    size_t counted_input_bytes, counted_output_bytes;
    /* Monotonic times. The last two say since when their condition has held, or are 0. */
    uint64_t last_read_ms;
    uint64_t long_line_since_ms; /* the unfinished line has been longer than SMALL_BYTES */
    uint64_t unread_since_ms;    /* the client has taken none of the output that waits for it */

    bool is_operator_only; /* it was accepted beyond the socket's limit, and may not publish */
    bool is_exclusive;     /* a command is running that no other may overlap */
    bool last_command_was_upgrade;
    bool is_waiting_for_replies; /* the next line waits for earlier replies */
    bool is_congested;           /* the next line waits for admin_resume */
    bool is_yielding;            /* the next line waits for the next turn of the loop */
    struct running_command running;
    struct watcher *watcher;
};

/* In connection.c. */

/* Adds a connection to the set. Takes ownership of `fd`, even on failure, when it returns NULL. */
struct admin_connection *admin_connection_new(struct admin_connections *connections, int fd);
void admin_connection_free(struct admin_connection *connection);
/* As reply_begin. `topics` is the request's field `topic` as JSON, or absent. */
struct reply *admin_connection_begin_reply(struct admin_connection *connection, struct text ref,
                                           struct text topics);

/* In connection_set.c. */

/* Updates the socket's totals after the connection's buffers have changed. */
void admin_connection_count_memory(struct admin_connection *connection);
bool admin_connections_are_over_input_budget(const struct admin_connections *connections);
/* False while the connection holds so many replies that it may not start another command. */
bool admin_connection_has_room_for_replies(const struct admin_connection *connection);
/* False for an operator-only connection, unless the socket has room for it by now. */
bool admin_connection_may_publish(struct admin_connection *connection);
/* How many lines a connection may handle before it has to call admin_connection_yield. */
size_t admin_connections_lines_per_turn(const struct admin_connections *connections);
void admin_connection_yield(struct admin_connection *connection);
