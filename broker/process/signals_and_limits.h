/* Puts the master's process into a known state, whatever started it. */
#pragma once

#include <stdbool.h>

/* Fills closed standard descriptors, raises the descriptor limit, ignores SIGPIPE and SIGXFSZ, and
 * blocks the signals that the master handles. Call it first: threads inherit the mask. False, with
 * errno set, on failure. */
bool signals_and_limits_prepare(void);

/* A non-blocking signalfd for SIGTERM, SIGINT, SIGHUP and SIGCHLD; -1, with errno set, on failure.
 */
int signals_open_fd(void);
