/* What a worker does after its master has upgraded in place. It moves to the new master's shared
 * memory, and stops accepting when it is told to retire. It goes on serving the connections that it
 * has, and exits when the last one closes or liveness.retire_timeout has passed. */
#pragma once

#include "worker/worker_internal.h"

/* Handles MESSAGE_ATTACH. */
void retirement_attach(struct worker_runtime *process);
/* Handles MESSAGE_RETIRE. */
void retirement_begin(struct worker_runtime *process);
/* Call this at the end of each turn of the loop. */
void retirement_check(struct worker_runtime *process);

/* A connection knows its listener by its index in the configuration, and an upgrade may add, remove
 * or reorder listeners. This makes `config` list the listeners that this worker started with. One
 * that is no longer configured gets default settings, and no new connections. */
void retirement_keep_listener_order(struct worker_runtime *process, struct config *config,
                                    struct config_listener storage[CONFIG_MAX_LISTENERS]);
