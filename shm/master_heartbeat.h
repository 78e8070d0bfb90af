/* The master's heartbeat, by which a worker can tell that the master's event loop has stopped. It
 * is a monotonic time in the shared memory of worker_load.h. The master updates it several times
 * within each `stuck_after`. */
#pragma once

#include <stdint.h>

struct worker_load;

void master_heartbeat_post(struct worker_load *load, uint64_t now_ms);
uint64_t master_heartbeat_read(const struct worker_load *load);
