/* Every socket that a configuration asks for. */
#pragma once

#include "base/config/config.h"
#include "broker/listen/socket.h"

enum listener_role {
    LISTENER_ADMIN,
    LISTENER_PUBLISH,
    LISTENER_STATUS,
    LISTENER_FIRST_PUBLIC, /* those of `listen` follow, in its order */
};

/* All zeros holds nothing. An endpoint that is not configured stays closed. */
struct listeners {
    struct listen_socket sockets[LISTENER_FIRST_PUBLIC + CONFIG_MAX_LISTENERS];
    size_t count;
};

/* Takes the inherited sockets whose addresses match, and binds the rest. Waits a moment for an
 * address that is in use, since its holder may be a broker that was just killed. Call
 * listeners_close after a failure, too. */
bool listeners_open(struct listeners *listeners, const struct config *config,
                    const struct file_owner *owner, struct error *error);

/* Logs a line for each. */
void listeners_log(const struct listeners *listeners, const struct config *config);

/* For a drain: once the workers have closed the public listeners too, clients are refused at once
 * rather than left in a queue that nobody will serve. */
void listeners_close_public(struct listeners *listeners);

void listeners_close(struct listeners *listeners);
