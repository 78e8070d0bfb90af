/* Writes and reads the master's heartbeat in shared memory. */
#include "shm/master_heartbeat.h"

#include "shm/worker_load_layout.h"

void master_heartbeat_set(struct worker_load *load, uint64_t now_ms)
{
    load->layout->master_heartbeat_ms = now_ms;
}

uint64_t master_heartbeat_read(const struct worker_load *load)
{
    return load->layout->master_heartbeat_ms;
}

void master_readiness_set(struct worker_load *load, enum readiness readiness)
{
    load->layout->readiness = readiness;
}

enum readiness master_readiness_read(const struct worker_load *load)
{
    return load->layout->readiness;
}
