/* The reply to `stats`. */
#pragma once

#include "admin/commands/stats_snapshot.h"

census_writer stats_write;
