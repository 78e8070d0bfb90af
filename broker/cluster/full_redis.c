/* When Redis refuses a batch for lack of memory, this trims the oldest part of the stream, and the
 * batch is sent again. It trims only entries that this node read at least a tick ago, so that other
 * nodes that keep up have them too. If there is nothing left to trim, publishing fails. */
#include "broker/cluster/node_internal.h"

#include "base/os/degradation.h"

static void on_trimmed(void *context, uint64_t had_all, const redisReply *reply)
{
    struct cluster *cluster = context;
    struct full_redis *full = &cluster->full;
    full->state = ROOM_ENOUGH;
    if (!reply)
        return;
    if (reply->type == REDIS_REPLY_INTEGER && reply->integer > 0)
        degradation_report(DEGRADED_REDIS_FULL,
                           "its oldest entries were trimmed early; set redis.max_bytes");
    else if (reply->type == REDIS_REPLY_INTEGER && !had_all)
        full->state = ROOM_WAITING;
    else
        batch_sender_refuse(cluster, &full->refusal);
    batch_sender_advance(cluster);
}

void full_redis_make_room(struct cluster *cluster, const struct error *refusal)
{
    struct full_redis *full = &cluster->full;
    if (full->state != ROOM_ENOUGH)
        return;
    full->refusal = *refusal;
    struct event_id limit = full->logged[1];
    char digits[2][DECIMAL_BYTES];
    struct text eval[] = {
        TEXT("EVAL"),
        buffer_text(&cluster->scripts[SCRIPT_MAKE_ROOM].text),
        TEXT("3"),
        key_name(&cluster->keys, KEY_STREAM),
        key_name(&cluster->keys, KEY_EPOCHS),
        key_name(&cluster->keys, KEY_NOTES),
        text_decimal(limit.epoch, digits[0]),
        text_decimal(limit.number, digits[1]),
    };
    /* With a failing disk, no further entry would become old enough. */
    bool had_all = (event_id_equals(limit, cluster_last_logged_id(cluster)) &&
                    !event_id_is_before(limit, cluster->redis_last_id)) ||
                   group_commit_error(cluster->group_commit);
    struct redis_command command = {ARGUMENTS(eval), .replied = on_trimmed, .context = cluster,
                                    .tag = had_all};
    full->state = redis_client_send(cluster->redis, REDIS_FOR_COMMANDS, &command) ? ROOM_TRIMMING
                                                                                  : ROOM_WAITING;
}

void full_redis_tick(struct cluster *cluster)
{
    struct full_redis *full = &cluster->full;
    full->logged[1] = full->logged[0];
    full->logged[0] = cluster_last_logged_id(cluster);
    if (full->state == ROOM_WAITING)
        full->state = ROOM_ENOUGH;
}
