/* The master's heartbeat, by which a worker can tell that the master's event loop has stopped. It
 * is a monotonic time in the shared memory of worker_load.h. The master updates it several times
 * within each `stuck_after`. The node's readiness is stored beside it. */
#pragma once

#include "base/model/readiness.h"

#include <stdint.h>

struct worker_load;

void master_heartbeat_set(struct worker_load *load, uint64_t now_ms);
uint64_t master_heartbeat_read(const struct worker_load *load);

void master_readiness_set(struct worker_load *load, enum readiness readiness);
enum readiness master_readiness_read(const struct worker_load *load);
