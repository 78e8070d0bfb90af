/* One listening socket, which is bound here, or inherited from systemd or in an upgrade. */
#pragma once

#include "base/os/address.h"
#include "base/os/folder.h"
#include "base/util/error.h"

/* The letters are passed from one program to the next in an upgrade, and must not change. */
enum socket_origin {
    SOCKET_BOUND = 'b',  /* by the broker, and it closes with the broker */
    SOCKET_UNIT = 'u',   /* by whoever started the broker, such as a socket unit */
    SOCKET_STORED = 's', /* by the broker, and systemd's descriptor store keeps it over a restart */
};

struct listen_socket {
    const char *key; /* the configuration key, for error messages */
    struct address address;
    mode_t mode;  /* of a socket file */
    bool v6_only; /* another socket listens for IPv4 on this port */

    int fd; /* non-blocking and close-on-exec; -1 while closed */
    enum socket_origin origin;
    bool replaced_stale_file;
    struct {
        bool is_ours;
        dev_t device;
        ino_t inode;
    } file;
};

enum listen_socket_result {
    LISTEN_SOCKET_OPEN,
    /* Another process listens there; *error is set, and nothing was changed. */
    LISTEN_SOCKET_IN_USE,
    LISTEN_SOCKET_FAILED,
};

/* Binds and listens. A leftover socket file is replaced if nobody listens on it; no other kind of
 * file is ever replaced. `owner` may be NULL. This changes the umask briefly, so call it before any
 * thread starts. */
enum listen_socket_result listen_socket_bind(struct listen_socket *listener,
                                             const struct file_owner *owner, struct error *error);

/* Takes ownership of `fd` and returns true if it is a listening stream socket with this address. */
bool listen_socket_adopt(struct listen_socket *listener, int fd, enum socket_origin origin);
/* For an adopted socket that an earlier program bound: its file is removed when it is closed. */
void listen_socket_own_file(struct listen_socket *listener);

/* Closes the socket. Its file is removed if this process created it and it has not been replaced
 * since. A second call does nothing. */
void listen_socket_close(struct listen_socket *listener);
