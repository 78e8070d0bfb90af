/* Where things live when the configuration does not say, and how a relative path is anchored.
 * Nothing here creates a file or a folder. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

#define DEFAULT_ADMIN_SOCKETS_MAX 4

/* In $RUNTIME_DIRECTORY; /run/sse-broker for root; $XDG_RUNTIME_DIR/sse-broker; or else
 * /tmp/sse-broker-UID, a folder whose owner the caller must check. */
void default_admin_socket(char out[PATH_MAX]);

/* Each place where a broker with the default socket may be, likeliest first. Returns how many. */
size_t default_admin_sockets(char out[DEFAULT_ADMIN_SOCKETS_MAX][PATH_MAX]);

/* False if `socket` is the default one under /tmp, and its folder belongs to another user. */
bool default_admin_socket_is_trusted(const char *socket);

/* In $STATE_DIRECTORY; /var/lib/sse-broker for root; or else the user's XDG state folder. */
void default_history_dir(char out[PATH_MAX]);

/* Anchors `path` at the absolute `folder`, unless it is absolute itself, and drops "." and
 * repeated slashes. Links and ".." are left alone. False if the result is too long. */
bool path_resolve(const char *folder, const char *path, char out[PATH_MAX]);
