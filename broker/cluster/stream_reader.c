/* Reads the Redis stream, and has log_copy.c append it to the log. Every read starts after the last
 * committed record, so no other state is needed to continue after a failed write or a restart.
 * Entries that own_entries.c still holds are copied from there instead.
 *
 * Redis limits a read only by its number of entries. So the node keeps the first KEPT_BYTES of a
 * reply, drops the rest as it arrives, and asks for fewer entries the next time. */
#include "broker/cluster/node_internal.h"

#include "base/os/logging.h"
#include "base/util/clock.h"

#define BLOCK_MS 5000
#define RETRY_MS 250
#define FIRST_COUNT 16
#define MAX_COUNT 1024
/* The size of reply to aim for, and the most that is kept of one. */
#define READ_BYTES (1u << 20)
#define KEPT_BYTES (4u << 20)
#define NOTES_PER_READ 1024
/* A note may name a thousand long topics. */
#define NOTES_BYTES (8u << 20)

static void pause_reading(struct stream_reader *reader, const char *cause)
{
    error_set(&reader->refusal, ERROR_UNAVAILABLE, "cannot read the Redis stream: %s", cause);
    reader->resume_ms = clock_monotonic_ms() + RETRY_MS;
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

/* The next read may be twice as long as this one, if entries of this size still fit. */
static void choose_next_count(struct stream_reader *reader, struct raw_list entries, uint64_t taken)
{
    uint64_t fitting = taken * READ_BYTES / (entries.rest.length + 1);
    uint64_t most = taken == entries.count ? max_u64(reader->count, 2 * taken) : taken;
    reader->count = min_u64(2 + min_u64(fitting, most), MAX_COUNT);
}

static void copy_to_log(struct cluster *cluster, struct raw_list entries, struct raw_list notes,
                        bool has_all_notes)
{
    struct stream_reader *reader = &cluster->reader;
    struct copy_result copied = log_copy(cluster, entries, notes, has_all_notes);
    if (copied.position == 0) {
        pause_reading(reader, "its entries make no sense");
        return;
    }
    if (entries.own_id.epoch != 0) {
        entries.own_id.number += copied.entries - 1;
        reader->is_caught_up = event_id_equals(entries.own_id, cluster->redis_last_id);
    } else {
        reader->is_caught_up = copied.entries == entries.count && entries.count < reader->count;
        choose_next_count(reader, entries, copied.entries);
    }
    if (copied.has_lost_range) {
        logging_warning("redis: entries may have been trimmed or lost before this node read them; "
                        "subscribers that cross them get a gap");
        revocation_loader_start(cluster);
    }
    reader->is_committing = true;
    reader->commit_started_ms = clock_monotonic_ms();
    group_commit_answer(cluster->group_commit, copied.position, NULL,
                        (struct completion){on_committed, cluster, 0});
}

static void on_notes(void *context, uint64_t entry_count, const redisReply *reply)
{
    struct cluster *cluster = context;
    struct buffer entries = cluster->reader.entries;
    cluster->reader.entries = (struct buffer){0};
    cluster->reader.is_reading = false;
    struct raw_list notes = {.rest = reply ? redis_reply_text(reply) : TEXT_ABSENT};
    bool is_whole = notes.rest.length < NOTES_BYTES;
    if (redis_take_array(&notes.rest, &notes.count))
        copy_to_log(cluster, (struct raw_list){.rest = buffer_text(&entries), .count = entry_count},
                    notes, is_whole && notes.count < NOTES_PER_READ);
    else if (reply)
        pause_reading(&cluster->reader, redis_reply_error(reply));
    buffer_free(&entries);
}

/* Asks for the notes of the entries between the log's last one and the last of these. */
static void read_notes(struct cluster *cluster, struct raw_list entries)
{
    struct stream_reader *reader = &cluster->reader;
    struct event_id first = cluster_last_logged_id(cluster), last = first;
    first.number++;
    struct stream_entry entry;
    for (struct raw_list rest = entries; raw_list_take_entry(&rest, &entry);)
        last = entry.id;
    struct buffer from = {0}, to = {0};
    buffer_append_text(&from, TEXT("["));
    cluster_encode_note_id(&from, first);
    buffer_append_text(&to, TEXT("("));
    cluster_encode_note_id(&to, last);
    buffer_append_text(&reader->entries, entries.rest);

    char digits[DECIMAL_BYTES];
    struct text range[] = {TEXT("ZRANGE"),     key_name(&cluster->keys, KEY_NOTES),
                           buffer_text(&from), buffer_text(&to),
                           TEXT("BYLEX"),      TEXT("LIMIT"),
                           TEXT("0"),          text_decimal(NOTES_PER_READ, digits)};
    struct redis_command command = {ARGUMENTS(range), .raw_bytes = NOTES_BYTES, .replied = on_notes,
                                    .context = cluster, .tag = entries.count};
    reader->is_reading = !from.failed && !to.failed && !reader->entries.failed &&
                         redis_client_send(cluster->redis, REDIS_FOR_READING, &command);
    if (!reader->is_reading)
        buffer_free(&reader->entries);
    buffer_free(&from);
    buffer_free(&to);
}

/* The reply is a list of one stream, which is its key and its entries. */
static bool find_entries(struct text reply, struct raw_list *out)
{
    uint64_t streams, parts;
    struct text key;
    *out = (struct raw_list){.rest = reply};
    return redis_take_array(&out->rest, &streams) && redis_take_array(&out->rest, &parts) &&
           redis_take_string(&out->rest, &key) && redis_take_array(&out->rest, &out->count);
}

/* The copying stops at a hole after the first entry, so the next read starts with that hole. */
static void take_entries(struct cluster *cluster, struct raw_list entries, bool was_large)
{
    struct raw_list rest = entries;
    struct stream_entry first;
    bool has_whole_entry = raw_list_take_entry(&rest, &first);
    if (has_whole_entry && log_copy_is_after_hole(cluster, &first)) {
        read_notes(cluster, entries);
    } else if (!has_whole_entry && !was_large) {
        cluster->reader.needs_large_read = true;
        cluster->reader.is_caught_up = false;
        stream_reader_read(cluster);
    } else {
        copy_to_log(cluster, entries, (struct raw_list){0}, false);
    }
}

static void on_read(void *context, uint64_t tag, const redisReply *reply)
{
    (void)tag;
    struct cluster *cluster = context;
    struct stream_reader *reader = &cluster->reader;
    bool was_large = reader->needs_large_read;
    reader->is_reading = reader->needs_large_read = false;
    if (!reply)
        return;
    reader->refusal.code = ERROR_NONE;
    struct raw_list entries;
    if (reply->type == REDIS_REPLY_NIL) {
        reader->is_caught_up = true;
        stream_reader_read(cluster);
    } else if (!find_entries(redis_reply_text(reply), &entries)) {
        pause_reading(reader, redis_reply_error(reply));
    } else {
        take_entries(cluster, entries, was_large);
    }
}

static void read_after(struct cluster *cluster, struct event_id after)
{
    struct stream_reader *reader = &cluster->reader;
    if (reader->needs_large_read || reader->count == 0)
        reader->count = reader->needs_large_read ? 1 : FIRST_COUNT;
    after.epoch = max_u64(after.epoch, FIRST_CLUSTER_EPOCH);

    char id[REDIS_ID_TEXT_BYTES];
    char digits[2][DECIMAL_BYTES];
    struct text read[] = {
        TEXT("XREAD"),
        TEXT("COUNT"),
        text_decimal(reader->count, digits[0]),
        TEXT("BLOCK"),
        text_decimal(BLOCK_MS, digits[1]),
        TEXT("STREAMS"),
        key_name(&cluster->keys, KEY_STREAM),
        cluster_id_format(after, id),
    };
    size_t raw_bytes = reader->needs_large_read ? ENTRY_MAX_BYTES : KEPT_BYTES;
    struct redis_command command = {ARGUMENTS(read), .blocks_ms = BLOCK_MS, .raw_bytes = raw_bytes,
                                    .replied = on_read, .context = cluster};
    reader->is_reading = redis_client_send(cluster->redis, REDIS_FOR_READING, &command);
}

void stream_reader_read(struct cluster *cluster)
{
    struct stream_reader *reader = &cluster->reader;
    if (!cluster->script_has_run || reader->is_reading || reader->is_committing ||
        clock_monotonic_ms() < reader->resume_ms)
        return;
    struct event_id after = cluster_last_logged_id(cluster);
    /* A read that blocks does not reply, so this is how a restarted node learns that it is up to
     * date. */
    if (event_id_equals(after, cluster->redis_last_id))
        reader->is_caught_up = true;
    struct raw_list own;
    if (own_entries_find(cluster, after, &own)) {
        reader->needs_large_read = false;
        copy_to_log(cluster, own, (struct raw_list){0}, true);
    } else if (!cluster_has_logged(cluster, cluster->redis_last_id) ||
               !own_entries_are_expected(cluster)) {
        read_after(cluster, after);
    }
}
