/* What a node needs to know about a Redis server, from the reply to INFO. No I/O. */
#pragma once

#include "broker/cluster/redis/url_and_tls.h"

#define REDIS_SERVER_ID_BYTES 64

struct redis_server_info {
    bool is_replica;
    /* `run_id` changes at a restart, and `replication_id` also at a failover and when the first
     * replica connects. Each is empty if a managed service does not tell it. */
    char run_id[REDIS_SERVER_ID_BYTES], replication_id[REDIS_SERVER_ID_BYTES];
    bool was_promoted; /* it took over from another master */
    uint64_t replicas_online;
    bool is_cluster_mode;
    struct redis_address replica; /* one that is online; its port is 0 if there is none */
};

void redis_server_info_parse(struct text info, struct redis_server_info *out);
