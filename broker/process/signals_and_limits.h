/* Puts the master's signals, resource limits and standard descriptors into a known state, whatever
 * the parent process left them in. */
#pragma once

#include <stdbool.h>

/* Opens /dev/null on any closed standard descriptor, raises the descriptor limit, ignores SIGPIPE
 * and SIGXFSZ, and blocks the signals that the master handles. Call this first, because threads
 * inherit the signal mask. Returns false, with errno set, on failure. */
bool signals_and_limits_prepare(void);

/* Returns a non-blocking signalfd for SIGTERM, SIGINT, SIGHUP, SIGUSR2 and SIGCHLD, or -1 with
 * errno set. */
int signals_open_fd(void);
