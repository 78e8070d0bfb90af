/* Writes a stats snapshot in Prometheus's text format. Every label has a small, fixed set of
 * values. */
#pragma once

#include "admin/commands/stats_snapshot.h"

stats_snapshot_writer metrics_write;
