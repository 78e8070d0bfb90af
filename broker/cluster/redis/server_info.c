/* INFO has one "name:value" on each line. */
#include "broker/cluster/redis/server_info.h"

#include <stdio.h>

/* The value is like "ip=10.0.0.2,port=6379,state=online,offset=42,lag=0". */
static void parse_replica(struct text value, struct redis_server_info *out)
{
    struct text host = TEXT(""), port = TEXT("");
    bool is_online = false;
    for (struct text field, name; text_split(&value, ',', &field);) {
        text_split(&field, '=', &name);
        if (text_equals(name, TEXT("ip")))
            host = field;
        else if (text_equals(name, TEXT("port")))
            port = field;
        else if (text_equals(name, TEXT("state")))
            is_online = text_equals(field, TEXT("online"));
    }
    out->replicas_online += is_online;
    struct redis_address address;
    if (is_online && redis_address_set(&address, host, port))
        out->replica = address;
}

static bool is_all_zeros(struct text digits)
{
    while (text_starts_with(digits, TEXT("0")))
        digits = text_skip(digits, 1);
    return digits.length == 0;
}

void redis_server_info_parse(struct text info, struct redis_server_info *out)
{
    *out = (struct redis_server_info){0};
    for (struct text line, name, value; text_split(&info, '\n', &line);) {
        if (!text_split(&line, ':', &name) || !text_split(&line, '\r', &value))
            continue;
        if (text_equals(name, TEXT("role")))
            out->is_replica = !text_equals(value, TEXT("master"));
        else if (text_equals(name, TEXT("run_id")))
            (void)snprintf(out->run_id, sizeof out->run_id, "%.*s", TEXT_FORMAT(value));
        else if (text_equals(name, TEXT("master_replid")))
            (void)snprintf(out->replication_id, sizeof out->replication_id, "%.*s",
                           TEXT_FORMAT(value));
        else if (text_equals(name, TEXT("master_replid2")))
            out->was_promoted = !is_all_zeros(value);
        else if (text_equals(name, TEXT("cluster_enabled")))
            out->is_cluster_mode = text_equals(value, TEXT("1"));
        else if (text_starts_with(name, TEXT("slave")))
            parse_replica(value, out);
    }
}
