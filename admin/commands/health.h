/* The `health` command: whether the broker is working, and if not, why. Stuck streams do not make
 * it unhealthy, because their cause lies with the clients. */
#pragma once

#include "admin/commands/stats_snapshot.h"

bool health_is_good(const struct stats_snapshot *snapshot);

/* Writes the members of the reply to `health`. */
stats_snapshot_writer health_write;
