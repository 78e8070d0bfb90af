/* The master's orderly shutdown. It moves through the last phases of enum master_phase, and then
 * ends the event loop. It takes at most liveness.drain_timeout, plus a moment for the workers to
 * exit. */
#pragma once

#include "broker/master.h"

/* Call this once at start-up, so that shutting down needs no allocation. Returns false if out of
 * memory. */
bool shutdown_prepare(struct master *master);

/* Starts the shutdown. A second call does nothing. */
void shutdown_begin(struct master *master);
/* The same for an upgrade that cannot keep the streams. The listeners stay open, and systemd is not
 * told that the service is stopping. */
void shutdown_begin_restart(struct master *master);
/* Calls shutdown_begin after liveness.stop_delay, or at once if that delay has already begun. */
void shutdown_begin_after_delay(struct master *master);

/* Logs `cause`, ends the loop at once, and makes the exit status 1. */
void shutdown_abort(struct master *master, const char *cause);

/* Frees the outgoing process and the modules that use it, which tells their waiting clients to
 * retry. Call it before the history is closed. A second call does nothing. */
void shutdown_stop_outgoing(struct master *master);
