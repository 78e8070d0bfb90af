/* Decides what /readyz answers. */
#pragma once

#include "base/model/readiness.h"
#include "broker/master.h"

/* The result is kept in the memory that the workers share, so it outlasts an upgrade. */
enum readiness master_readiness(const struct master *master);
void master_update_readiness(struct master *master);
