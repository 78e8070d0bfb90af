/* The `stats` command. */
#pragma once

#include "admin/commands/stats_snapshot.h"

/* Writes the members of the reply to `stats`. */
stats_snapshot_writer stats_write;
