/* One listening socket: bound here, or inherited from the service manager. */
#pragma once

#include "base/os/address.h"
#include "base/os/folder.h"
#include "base/util/error.h"

struct listen_socket {
    const char *key; /* in the configuration, for messages */
    struct address address;
    mode_t mode;  /* of a socket file */
    bool v6_only; /* another endpoint takes IPv4 on this port */

    int fd; /* non-blocking and close-on-exec; -1 while closed */
    bool inherited;
    bool replaced_stale_file;
    struct {
        bool is_ours;
        dev_t device;
        ino_t inode;
    } file;
};

enum listen_socket_result {
    LISTEN_SOCKET_OPEN,
    LISTEN_SOCKET_IN_USE, /* somebody listens there now; *problem is set, and nothing was changed */
    LISTEN_SOCKET_FAILED,
};

/* Replaces a socket file that nobody listens on, and never any other file. Changes the umask for a
 * moment, so call it before any thread starts. */
enum listen_socket_result listen_socket_bind(struct listen_socket *listener,
                                             const struct file_owner *owner, struct error *error);

/* Takes over `fd` if it is a listening stream socket with the endpoint's address. */
bool listen_socket_adopt(struct listen_socket *listener, int fd);

/* Removes the socket file if this process made it and it is still the same. Repeat-safe. */
void listen_socket_close(struct listen_socket *listener);
