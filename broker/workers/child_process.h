/* Starts a worker or the outgoing process, by forking and executing this same program. The child
 * therefore inherits none of the master's memory, and always has the master's version. */
#pragma once

#include "shm/ipc/channel_side.h"

#include <sys/types.h>

/* Runs `sse-broker ARGUMENT`. The child gets `fds` under consecutive numbers from CHILD_FIRST_FD.
 * Returns its pid, or -1 with errno set.
 *
 * The master's environment may hold secrets. The child gets only the variables that its libraries
 * read, and those that start with one of `variables`, a list that ends with NULL. */
pid_t child_process_start(const char *argument, int *fds, int count, const char *const *variables);
