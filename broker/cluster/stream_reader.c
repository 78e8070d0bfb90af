/* Copies the Redis stream into the log, one record for each entry. Every read starts after the last
 * committed record, so no other state is needed to continue after a failed write or a restart.
 *
 * Entry numbers are consecutive within an epoch, and an epoch's first entry names the last entry
 * before it. Wherever that chain is broken, entries were missed, and a lost range is appended. */
#include "broker/cluster/node_internal.h"

#include "base/os/logging.h"
#include "base/util/clock.h"

#define BLOCK_MS 5000
#define RETRY_MS 250
#define FIRST_COUNT 16
#define MAX_COUNT 512
#define BYTES_PER_READ (1u << 20)

struct entry {
    struct event_id id;
    uint64_t time_us;
    struct text kind, body;
};

/* The progress of copying one XREAD reply into the log. */
struct copy_state {
    struct cluster *cluster;
    struct event_id last; /* its epoch is 0 if the log has nothing from a cluster */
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

static void append_empty_record(struct copy_state *copy, enum record_kind kind, struct event_id id,
                                uint64_t time_us)
{
    struct record record = {.kind = kind, .id = id, .time_us = time_us};
    group_commit_append(copy->cluster->group_commit, &record, TEXT_ABSENT, TEXT_ABSENT);
    copy->position = record.position;
    copy->has_lost_range = copy->has_lost_range || kind == RECORD_LOST_RANGE;
}

/* A new epoch means that Redis restarted or failed over. Nothing was lost if the new server
 * continued from this node's last entry, and this node had read everything when it lost the old
 * server. */
static bool epoch_continues_log(const struct copy_state *copy, const struct entry *entry)
{
    struct event_id previous;
    if (!cluster_id_parse(entry->body, &previous))
        return copy->last.epoch == 0;
    return event_id_equals(previous, copy->last) && copy->cluster->reader.is_caught_up;
}

static void apply_control_entry(struct cluster *cluster, const struct entry *entry)
{
    uint64_t node_id;
    struct revocation revocation;
    struct stream_filter filter;
    if (text_equals(entry->kind, TEXT("revoke")) &&
        cluster_decode_revocation(entry->body, &node_id, &revocation) &&
        node_id != cluster->node_id)
        close_handler_call(cluster->close_streams,
                           (struct close_request){.revocation = &revocation}, NO_COMPLETION);
    /* Ignore a close from before this node started: it was not meant for this node's streams. */
    if (text_equals(entry->kind, TEXT("close")) &&
        cluster_decode_close(entry->body, &node_id, &filter) && node_id != cluster->node_id &&
        cluster->first_seen_id.epoch != 0 && event_id_is_before(cluster->first_seen_id, entry->id))
        close_handler_call(cluster->close_streams, (struct close_request){.filter = &filter},
                           NO_COMPLETION);
}

/* If the entry is a valid event or end, this appends it and returns RECORD_EVENT. Otherwise it
 * returns the kind of empty record that the caller should append for the entry. */
static enum record_kind append_entry(struct copy_state *copy, const struct entry *entry)
{
    struct group_commit *group_commit = copy->cluster->group_commit;
    struct record record = {.kind = RECORD_EVENT, .id = entry->id, .time_us = entry->time_us};
    bool abandoned = text_equals(entry->kind, TEXT("abandoned"));
    if (text_equals(entry->kind, TEXT("event"))) {
        struct text name;
        struct text data;
        if (!cluster_decode_event(entry->body, &record, &name, &data))
            return RECORD_LOST_RANGE;
        group_commit_append(group_commit, &record, name, data);
    } else if (abandoned || text_equals(entry->kind, TEXT("finished"))) {
        if (topic_error(entry->body))
            return RECORD_LOST_RANGE;
        record.topics = entry->body;
        group_commit_append_end(group_commit, &record, abandoned);
    } else if (text_equals(entry->kind, TEXT("epoch"))) {
        return epoch_continues_log(copy, entry) ? RECORD_MARK : RECORD_LOST_RANGE;
    } else {
        apply_control_entry(copy->cluster, entry);
        return text_equals(entry->kind, TEXT("loss")) ? RECORD_LOST_RANGE : RECORD_MARK;
    }
    copy->position = record.position;
    return RECORD_EVENT;
}

static void copy_entry(struct copy_state *copy, const struct entry *entry)
{
    struct event_id before = {entry->id.epoch, entry->id.number - 1};
    if (entry->id.number > 0 && !event_id_equals(before, copy->last))
        append_empty_record(copy, RECORD_LOST_RANGE, before, entry->time_us);
    enum record_kind kind = append_entry(copy, entry);
    if (kind != RECORD_EVENT)
        append_empty_record(copy, kind, entry->id, entry->time_us);
    copy->last = entry->id;
}

static void on_committed(void *owner, uint64_t tag, const struct outcome *outcome)
{
    (void)tag;
    struct cluster *cluster = owner;
    cluster->reader.is_committing = false;
    if (outcome->error) {
        cluster->reader.is_caught_up = false;
        cluster->reader.resume_ms = clock_monotonic_ms() + RETRY_MS;
    }
    stream_reader_read(cluster);
    cluster_on_log_advanced(cluster);
}

static void copy_entries(struct cluster *cluster, const redisReply *entries)
{
    struct stream_reader *reader = &cluster->reader;
    struct copy_state copy = {.cluster = cluster, .last = cluster_last_logged_id(cluster)};
    size_t bytes = 1;
    for (size_t i = 0; i < entries->elements; i++) {
        struct entry entry;
        if (!parse_entry(entries->element[i], &entry) || !event_id_is_before(copy.last, entry.id))
            break;
        copy_entry(&copy, &entry);
        bytes += entry.body.length;
    }
    reader->is_caught_up = entries->elements < reader->count;
    /* XREAD limits the number of entries but not their size. So use the size of these entries to
     * choose a count that gives about BYTES_PER_READ next time. */
    reader->count = min_u64(2 + entries->elements * BYTES_PER_READ / bytes, MAX_COUNT);

    if (copy.has_lost_range) {
        logging_warning("redis: entries may have been trimmed or lost before this node read them; "
                        "subscribers that cross them get a gap");
        stream_reader_load_revocations(cluster);
    }
    reader->is_committing = true;
    group_commit_answer(cluster->group_commit, copy.position, NULL,
                        (struct completion){on_committed, cluster, 0});
}

static void on_read(void *context, uint64_t tag, const redisReply *reply)
{
    (void)tag;
    struct cluster *cluster = context;
    struct stream_reader *reader = &cluster->reader;
    reader->is_reading = false;
    if (!reply)
        return;
    reader->refusal.code = ERROR_NONE;
    if (reply->type == REDIS_REPLY_NIL) {
        reader->is_caught_up = true;
        stream_reader_read(cluster);
    } else if (reply_is_array(reply, 1) && reply_is_array(reply->element[0], 2) &&
               reply_is_array(reply->element[0]->element[1], 1)) {
        copy_entries(cluster, reply->element[0]->element[1]);
    } else {
        error_set(&reader->refusal, ERROR_UNAVAILABLE, "Redis refuses to read the stream: %s",
                  reply->type == REDIS_REPLY_ERROR ? reply->str : "its answer makes no sense");
        reader->resume_ms = clock_monotonic_ms() + RETRY_MS;
    }
}

void stream_reader_read(struct cluster *cluster)
{
    struct stream_reader *reader = &cluster->reader;
    if (!cluster->script_has_run || reader->is_reading || reader->is_committing ||
        clock_monotonic_ms() < reader->resume_ms)
        return;
    struct event_id after = cluster_last_logged_id(cluster);
    /* If there is nothing new, XREAD blocks instead of saying so. This comparison is how a
     * restarted node learns that it has caught up. */
    if (event_id_equals(after, cluster->redis_last_id))
        reader->is_caught_up = true;
    if (reader->count == 0)
        reader->count = FIRST_COUNT;
    after.epoch = max_u64(after.epoch, FIRST_CLUSTER_EPOCH);

    char id[REDIS_ID_TEXT_BYTES];
    char digits[2][DECIMAL_BYTES];
    struct text arguments[] = {
        TEXT("XREAD"),
        TEXT("COUNT"),
        text_decimal(reader->count, digits[0]),
        TEXT("BLOCK"),
        text_decimal(BLOCK_MS, digits[1]),
        TEXT("STREAMS"),
        text_from(cluster->stream_key),
        cluster_id_format(after, id),
    };
    struct redis_command command = {
        .arguments = arguments,
        .argument_count = COUNT_OF(arguments),
        .blocks_ms = BLOCK_MS,
        .replied = on_read,
        .context = cluster,
    };
    reader->is_reading = redis_client_send(cluster->redis, REDIS_FOR_READING, &command);
}

static void on_revocations(void *context, uint64_t tag, const redisReply *reply)
{
    (void)tag;
    struct cluster *cluster = context;
    if (reply && reply->type == REDIS_REPLY_ERROR)
        logging_warning("redis: cannot read the revocations: %s", reply->str);
    for (size_t i = 0; reply && reply_is_array(reply, i + 1); i++) {
        uint64_t node_id;
        struct revocation revocation;
        if (cluster_decode_revocation(reply_text(reply->element[i]), &node_id, &revocation))
            close_handler_call(cluster->close_streams,
                               (struct close_request){.revocation = &revocation}, NO_COMPLETION);
    }
}

void stream_reader_load_revocations(struct cluster *cluster)
{
    struct text arguments[] = {TEXT("ZRANGE"), buffer_text(&cluster->revocations_key), TEXT("0"),
                               TEXT("-1")};
    struct redis_command command = {
        .arguments = arguments,
        .argument_count = COUNT_OF(arguments),
        .blocks_ms = cluster->timeout_ms, /* it may be queued behind a WAIT */
        .replied = on_revocations,
        .context = cluster,
    };
    if (!redis_client_send(cluster->redis, REDIS_FOR_COMMANDS, &command))
        redis_client_drop(cluster->redis, "cannot ask for the revocations");
}
