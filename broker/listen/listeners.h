/* Opens and closes all the listening sockets that a configuration asks for. */
#pragma once

#include "base/config/config.h"
#include "broker/listen/socket.h"

enum listener_role {
    LISTENER_ADMIN,
    LISTENER_PUBLISH,
    LISTENER_STATUS,
    LISTENER_FIRST_PUBLIC, /* the sockets of the `listen` key follow, in order */
};

#define MAX_LISTEN_SOCKETS (LISTENER_FIRST_PUBLIC + CONFIG_MAX_LISTENERS)

/* The listening sockets that one program passes to the next in an upgrade. */
struct passed_sockets {
    size_t count;
    struct passed_socket {
        int fd;
        enum socket_origin origin;
    } items[MAX_LISTEN_SOCKETS];
};

/* A zeroed struct is empty. A socket that is not configured keeps its index, and stays closed. */
struct listeners {
    struct listen_socket sockets[MAX_LISTEN_SOCKETS];
    size_t count;
    struct passed_sockets unused; /* passed in an upgrade, but no longer configured */
};

/* Adopts the sockets from systemd and in `passed` whose addresses match, and binds the rest. If an
 * address is in use it retries for a moment, because a broker that was just killed may still hold
 * it. New socket files and folders are given to `owner`, unless that is NULL. Call listeners_close
 * even after a failure. */
bool listeners_open(struct listeners *listeners, const struct config *config,
                    const struct file_owner *owner, const struct passed_sockets *passed,
                    struct error *error);
/* Call this once the start can no longer be abandoned. It closes the passed sockets that are
 * unused, and asks systemd to keep the TCP sockets open over a restart, if the unit allows that. */
void listeners_commit(struct listeners *listeners);
struct passed_sockets listeners_to_pass(const struct listeners *listeners);

/* Logs one line for each open socket. */
void listeners_log(const struct listeners *listeners, const struct config *config);

/* Closes the master's copies of the public sockets, for shutdown. Once the workers have closed
 * theirs too, new clients are refused at once instead of waiting in a queue that nobody serves. */
void listeners_close_public(struct listeners *listeners);

void listeners_close(struct listeners *listeners);
