/* The default paths of the admin socket and the history folder, and the resolution of relative
 * paths. Nothing here creates a file or a folder. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

#define SYSTEM_CONFIG "/etc/sse-broker/broker.json"
/* A broker that has given up root sets this for the program that it upgrades to, so that the
 * default paths stay the same. */
#define STARTED_AS_ROOT_VARIABLE "SSE_BROKER_STARTED_AS_ROOT"

#define DEFAULT_ADMIN_SOCKETS_MAX 4

/* The socket is in the first of these that applies: $RUNTIME_DIRECTORY, /run/sse-broker for root,
 * $XDG_RUNTIME_DIR/sse-broker, or /tmp/sse-broker-UID. The caller must check who owns the last one,
 * with default_admin_socket_is_trusted. */
void default_admin_socket(char out[PATH_MAX]);

/* Lists every path where a broker's default socket may be, most likely first. Returns the count. */
size_t default_admin_sockets(char out[DEFAULT_ADMIN_SOCKETS_MAX][PATH_MAX]);

/* Returns false if `socket` is the default one under /tmp and its folder belongs to another
 * user. */
bool default_admin_socket_is_trusted(const char *socket);

/* The folder is under $STATE_DIRECTORY, or else /var/lib/sse-broker for root, or else the user's
 * XDG state folder. */
void default_history_dir(char out[PATH_MAX]);

/* Makes `path` absolute, relative to the absolute `folder`, and removes "." and repeated slashes.
 * Symbolic links and ".." are not resolved. Returns false if the result is too long. */
bool path_resolve(const char *folder, const char *path, char out[PATH_MAX]);
