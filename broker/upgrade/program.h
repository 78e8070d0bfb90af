/* Executes the broker's program for an upgrade, and reads what the previous program passed on.
 *
 * The arguments and the environment stay the same, apart from the variables named
 * SSE_BROKER_UPGRADE_*. Those are read before the two builds know whether their ABI matches, so
 * their meaning must never change. */
#pragma once

#include "broker/listen/listeners.h"

#include <limits.h>

struct program {
    /* The path that the broker was first started by. It is absolute, but symbolic links are not
     * resolved, so that replacing a link upgrades too. */
    char path[PATH_MAX];
    char **arguments;
    bool started_as_root;
};

/* What one program passes to the next. A descriptor is -1 if there is none. */
struct inheritance {
    struct passed_sockets sockets;
    int state_fd;    /* from master_handover_save; none after a restart */
    int previous_fd; /* the program to go back to if this one cannot start */
    /* Its code is set if this is the previous program again, because the new one failed. */
    struct error failure;
};

/* Reads the variables and removes them from the environment, so call it before any thread starts.
 * Borrows `arguments`, which is main's argv. */
void program_init(struct program *program, char **arguments, struct inheritance *inherited);

/* Replaces this process with the program that `fd` refers to. Returns only on failure, with errno
 * set. */
void program_execute(const struct program *program, int fd, const struct inheritance *inheritance);

/* Runs the program in a child process, with `flag` before the usual arguments, and with its
 * standard output and error going to `output_fd`. Returns -1, with errno set, on failure. */
pid_t program_spawn(const struct program *program, int fd, char *flag,
                    const struct passed_sockets *sockets, int output_fd);
