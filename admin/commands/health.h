/* Whether the broker does its job, and if not, why. Stuck streams are the clients' trouble. */
#pragma once

#include "admin/commands/stats_snapshot.h"

bool health_is_good(const struct census *census);

/* The reply to `health`. */
census_writer health_write;
