/* Copies the Redis stream into the log, one record for each entry. It always reads on from the last
 * committed record, so a failed write or a restart needs no other state.
 *
 * Numbers are dense within an epoch, and an epoch's first entry names the last one before it. Where
 * they do not follow on, a hole goes in. */
#include "broker/cluster/node_internal.h"

#include "base/os/logging.h"
#include "base/util/clock.h"

#define BLOCK_MS 5000
#define RETRY_MS 250
#define FIRST_COUNT 16
#define MOST_COUNT 512
#define BYTES_A_READ (1u << 20)

struct entry {
    struct event_id id;
    uint64_t time_us;
    struct text kind, body;
};

/* One reply's way into the log. */
struct copying {
    struct cluster *cluster;
    struct event_id last; /* epoch 0: the log has nothing from a cluster */
    uint64_t position;    /* of the last record appended */
    bool has_lost_range;
};

static bool parse_entry(const redisReply *reply, struct entry *out)
{
    *out = (struct entry){0};
    if (!reply_is_array(reply, 2) || !cluster_id_parse(reply_text(reply->element[0]), &out->id))
        return false;
    const redisReply *fields = reply->element[1];
    if (reply_is_array(fields, 6) && text_to_u64(reply_text(fields->element[3]), &out->time_us)) {
        out->kind = reply_text(fields->element[1]);
        out->body = reply_text(fields->element[5]);
    } else {
        out->time_us = clock_wall_us();
    }
    return true;
}

static void append_bare(struct copying *copying, enum record_kind kind, struct event_id id,
                        uint64_t time_us)
{
    struct record record = {.kind = kind, .id = id, .time_us = time_us};
    store_append(copying->cluster->store, &record, TEXT_ABSENT, TEXT_ABSENT);
    copying->position = record.position;
    copying->has_lost_range = copying->has_lost_range || kind == RECORD_LOST_RANGE;
}

/* A new epoch means a restart or a failover of Redis. Nothing was lost if the new server went on
 * from this node's last entry, and the node was at the stream's end when it lost the old one. */
static bool epoch_follows_on(const struct copying *copying, const struct entry *entry)
{
    struct event_id previous;
    if (!cluster_id_parse(entry->body, &previous))
        return copying->last.epoch == 0;
    return event_id_equals(previous, copying->last) && copying->cluster->follower.is_caught_up;
}

static void obey(struct cluster *cluster, const struct entry *entry)
{
    uint64_t node;
    struct revocation revocation;
    struct stream_filter filter;
    if (text_equals(entry->kind, TEXT("revoke")) &&
        cluster_decode_revocation(entry->body, &node, &revocation) && node != cluster->node)
        cluster->hooks.revoked(cluster->hooks.context, &revocation, (struct completion){0});
    /* A close from before this node started was not meant for its streams. */
    if (text_equals(entry->kind, TEXT("close")) &&
        cluster_decode_close(entry->body, &node, &filter) && node != cluster->node &&
        cluster->joined_at.epoch != 0 && event_id_is_before(cluster->joined_at, entry->id))
        cluster->hooks.close(cluster->hooks.context, &filter);
}

/* Appends an event or an end; otherwise says what kind of record should stand for the entry. */
static enum record_kind append_entry(struct copying *copying, const struct entry *entry)
{
    struct store *store = copying->cluster->store;
    struct record record = {.kind = RECORD_EVENT, .id = entry->id, .time_us = entry->time_us};
    bool abandoned = text_equals(entry->kind, TEXT("abandoned"));
    if (text_equals(entry->kind, TEXT("event"))) {
        struct text name;
        struct text data;
        if (!cluster_decode_event(entry->body, &record, &name, &data))
            return RECORD_LOST_RANGE;
        store_append(store, &record, name, data);
    } else if (abandoned || text_equals(entry->kind, TEXT("finished"))) {
        if (topic_error(entry->body))
            return RECORD_LOST_RANGE;
        record.topics = entry->body;
        draft_append_end(store, &record, abandoned);
    } else if (text_equals(entry->kind, TEXT("epoch"))) {
        return epoch_follows_on(copying, entry) ? RECORD_MARK : RECORD_LOST_RANGE;
    } else {
        obey(copying->cluster, entry);
        return text_equals(entry->kind, TEXT("loss")) ? RECORD_LOST_RANGE : RECORD_MARK;
    }
    copying->position = record.position;
    return RECORD_EVENT;
}

static void copy_entry(struct copying *copying, const struct entry *entry)
{
    struct event_id before = {entry->id.epoch, entry->id.number - 1};
    if (entry->id.number > 0 && !event_id_equals(before, copying->last))
        append_bare(copying, RECORD_LOST_RANGE, before, entry->time_us);
    enum record_kind kind = append_entry(copying, entry);
    if (kind != RECORD_EVENT)
        append_bare(copying, kind, entry->id, entry->time_us);
    copying->last = entry->id;
}

static void on_stored(void *owner, uint64_t tag, const struct outcome *outcome)
{
    (void)tag;
    struct cluster *cluster = owner;
    cluster->follower.is_storing = false;
    if (outcome->error) {
        cluster->follower.is_caught_up = false;
        cluster->follower.resume_ms = clock_monotonic_ms() + RETRY_MS;
    }
    follower_read(cluster);
    cluster_advanced(cluster);
}

static void copy_entries(struct cluster *cluster, const redisReply *entries)
{
    struct follower *follower = &cluster->follower;
    struct copying copying = {.cluster = cluster, .last = cluster_position(cluster)};
    size_t bytes = 1;
    for (size_t i = 0; i < entries->elements; i++) {
        struct entry entry;
        if (!parse_entry(entries->element[i], &entry) ||
            !event_id_is_before(copying.last, entry.id))
            break;
        copy_entry(&copying, &entry);
        bytes += entry.body.length;
    }
    follower->is_caught_up = entries->elements < follower->count;
    /* Redis limits a read by entries alone, so the size of these sets the next count. */
    follower->count = min_u64(2 + entries->elements * BYTES_A_READ / bytes, MOST_COUNT);

    if (copying.has_lost_range) {
        logging_warning("redis: entries may have been trimmed or lost before this node read them; "
                        "subscribers that cross them get a gap");
        follower_load_revocations(cluster);
    }
    follower->is_storing = true;
    store_answer(cluster->store, copying.position, NULL,
                 (struct completion){on_stored, cluster, 0});
}

static void on_read(void *context, uint64_t tag, const redisReply *reply)
{
    (void)tag;
    struct cluster *cluster = context;
    struct follower *follower = &cluster->follower;
    follower->is_reading = false;
    if (!reply)
        return;
    follower->refusal.code = ERROR_NONE;
    if (reply->type == REDIS_REPLY_NIL) {
        follower->is_caught_up = true;
        follower_read(cluster);
    } else if (reply_is_array(reply, 1) && reply_is_array(reply->element[0], 2) &&
               reply_is_array(reply->element[0]->element[1], 1)) {
        copy_entries(cluster, reply->element[0]->element[1]);
    } else {
        error_set(&follower->refusal, ERROR_UNAVAILABLE, "Redis refuses to read the stream: %s",
                  reply->type == REDIS_REPLY_ERROR ? reply->str : "its answer makes no sense");
        follower->resume_ms = clock_monotonic_ms() + RETRY_MS;
    }
}

void follower_read(struct cluster *cluster)
{
    struct follower *follower = &cluster->follower;
    if (!cluster->is_greeted || follower->is_reading || follower->is_storing ||
        clock_monotonic_ms() < follower->resume_ms)
        return;
    struct event_id after = cluster_position(cluster);
    /* A read that blocks says nothing, so this is how a restarted node learns that it has all. */
    if (event_id_equals(after, cluster->head))
        follower->is_caught_up = true;
    if (follower->count == 0)
        follower->count = FIRST_COUNT;
    after.epoch = max_u64(after.epoch, FIRST_CLUSTER_EPOCH);

    char id[STREAM_ID_TEXT_BYTES];
    char digits[2][DECIMAL_BYTES];
    struct text words[] = {
        TEXT("XREAD"),
        TEXT("COUNT"),
        text_decimal(follower->count, digits[0]),
        TEXT("BLOCK"),
        text_decimal(BLOCK_MS, digits[1]),
        TEXT("STREAMS"),
        text_from(cluster->stream),
        cluster_id_format(after, id),
    };
    struct redis_command command = {
        .words = words,
        .word_count = COUNT_OF(words),
        .blocks_ms = BLOCK_MS,
        .replied = on_read,
        .context = cluster,
    };
    follower->is_reading = redis_link_send(cluster->link, LANE_READING, &command);
}

static void on_revocations(void *context, uint64_t tag, const redisReply *reply)
{
    (void)tag;
    struct cluster *cluster = context;
    if (reply && reply->type == REDIS_REPLY_ERROR)
        logging_warning("redis: cannot read the revocations: %s", reply->str);
    for (size_t i = 0; reply && reply_is_array(reply, i + 1); i++) {
        uint64_t node;
        struct revocation revocation;
        if (cluster_decode_revocation(reply_text(reply->element[i]), &node, &revocation))
            cluster->hooks.revoked(cluster->hooks.context, &revocation, (struct completion){0});
    }
}

void follower_load_revocations(struct cluster *cluster)
{
    struct text words[] = {TEXT("ZRANGE"), buffer_text(&cluster->revocations_key), TEXT("0"),
                           TEXT("-1")};
    struct redis_command command = {
        .words = words,
        .word_count = COUNT_OF(words),
        .blocks_ms = cluster->timeout_ms, /* it may queue behind a WAIT */
        .replied = on_revocations,
        .context = cluster,
    };
    if (!redis_link_send(cluster->link, LANE_COMMANDS, &command))
        redis_link_drop(cluster->link, "cannot ask for the revocations");
}
