/* The master's orderly stop: it moves through the last phases of enum master_phase, then ends the
 * loop. It takes liveness.drain_timeout at most, and a moment for the workers to exit. */
#pragma once

#include "broker/master.h"

/* Call once at the start, so that stopping needs no memory. False without it. */
bool shutdown_prepare(struct master *master);

/* Repeat-safe. */
void shutdown_begin(struct master *master);

/* Logs `cause`, ends the loop at once, and makes the exit status 1. */
void shutdown_abort(struct master *master, const char *cause);
