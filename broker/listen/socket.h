/* One listening socket: bound here, or inherited from the service manager. */
#pragma once

#include "base/os/address.h"
#include "broker/process/drop_privileges.h"

struct endpoint {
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

enum endpoint_result {
    ENDPOINT_OPEN,
    ENDPOINT_IN_USE, /* somebody listens there now; *problem is set, and nothing was changed */
    ENDPOINT_FAILED,
};

/* Replaces a socket file that nobody listens on, and never any other file. Changes the umask for a
 * moment, so call it before any thread starts. */
enum endpoint_result endpoint_bind(struct endpoint *endpoint, const struct account *owner,
                                   struct error *error);

/* Takes over `fd` if it is a listening stream socket with the endpoint's address. */
bool endpoint_adopt(struct endpoint *endpoint, int fd);

/* Removes the socket file if this process made it and it is still the same. Repeat-safe. */
void endpoint_close(struct endpoint *endpoint);
