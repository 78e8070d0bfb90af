/* Whether the broker does its job, and if not, why. Stuck streams are the clients' trouble. */
#pragma once

#include "admin/commands/stats_snapshot.h"

bool health_is_good(const struct stats_snapshot *snapshot);

/* The reply to `health`. */
stats_snapshot_writer health_write;
