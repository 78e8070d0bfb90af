/* Computes each listener's share of the descriptor limit. */
#include "admin/socket/client_limits.h"

#include "base/config/config.h"
#include "shm/ipc/channel_side.h"

#include <sys/resource.h>

/* For the history's files, Redis, a reload, and starting a worker. */
#define KEPT_DESCRIPTORS 192
/* A worker's channel, wake-up and stream table, and the stream table of its dead predecessor. */
#define DESCRIPTORS_PER_WORKER (CHANNEL_SIDE_FDS + 3)
#define OPERATOR_CLIENTS 64
/* However low the limit, each listener takes a few clients. */
#define LEAST_CLIENTS 2

/* Takes 1/`parts` of the descriptors that are left, but no more than `most`. */
static size_t take_share(uint64_t *left, uint64_t parts, uint64_t most)
{
    uint64_t share = min_u64(*left / parts, most);
    *left -= share;
    return max_u64(share, LEAST_CLIENTS);
}

struct client_limits client_limits_compute(const struct config *config)
{
    struct rlimit limit;
    uint64_t left = getrlimit(RLIMIT_NOFILE, &limit) == 0 ? limit.rlim_cur : UINT64_MAX;
    uint64_t kept =
        KEPT_DESCRIPTORS + config->listener_count + DESCRIPTORS_PER_WORKER * config->workers;
    left -= min_u64(kept, left - left / 4);

    struct client_limits limits = {0};
    limits.operators = take_share(&left, 8, OPERATOR_CLIENTS);
    limits.http = take_share(&left, 8, CLIENT_LIMIT_HTTP);
    if (config->admin.publish_socket)
        limits.publish = take_share(&left, 2, CLIENT_LIMIT_PER_SOCKET);
    limits.admin = take_share(&left, 1, CLIENT_LIMIT_PER_SOCKET);
    return limits;
}
