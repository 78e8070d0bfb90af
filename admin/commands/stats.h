/* The reply to `stats`. */
#pragma once

#include "admin/census.h"

census_writer stats_write;
