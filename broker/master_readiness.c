/* A node that loses Redis keeps the readiness that it had. An outage of Redis would otherwise take
 * every node out of the load balancer at once, although each can still serve its history. */
#include "broker/master_readiness.h"

#include "broker/publish/publisher.h"
#include "shm/master_heartbeat.h"

enum readiness master_readiness(const struct master *master)
{
    return master_readiness_read(master->spawn_arguments.worker_load);
}

static enum readiness decide(const struct master *master)
{
    if (master->is_stop_delayed || master->phase > PHASE_SERVING)
        return READINESS_STOPPING;
    /* While the new workers of an upgrade start, the old ones go on serving. */
    if (master->phase < PHASE_SERVING)
        return master_readiness(master);
    struct history_status status;
    publisher_status(master->publisher, &status);
    if (!status.redis.enabled)
        return READINESS_READY;
    bool was_ready = master_readiness(master) == READINESS_READY;
    if (!status.redis.connected)
        return was_ready ? READINESS_READY : READINESS_BEHIND;
    bool lags = status.redis.lag_events > 0 &&
                status.redis.lag_ms >= master->config->liveness.stuck_after_ms;
    return lags || (!was_ready && status.redis.has_backlog) ? READINESS_BEHIND : READINESS_READY;
}

void master_update_readiness(struct master *master)
{
    master_readiness_set(master->spawn_arguments.worker_load, decide(master));
}
