/* The `health` command: whether the broker is working, and if not, why. Stuck streams do not make
 * it unhealthy, because their cause lies with the clients. */
#pragma once

#include "admin/commands/stats_snapshot.h"

bool health_is_good(const struct stats_snapshot *snapshot);

/* Logs when workers stall or fall behind, and when they recover. Call it periodically. */
void health_log_workers(const struct admin *admin);

/* Writes the members of the reply to `health`. */
stats_snapshot_writer health_write;
