/* The reply to `stats`. */
#pragma once

#include "admin/commands/stats_snapshot.h"

stats_snapshot_writer stats_write;
