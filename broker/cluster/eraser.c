/* Removes deleted events from the Redis stream, for history.erase_within.
 *
 * One node at a time holds a lease and sweeps the stream backwards from the last deletion. It
 * collects the deleted selectors as it meets them, so an event is erased if each of its topics is
 * covered by one that it has met. The sweep needs nothing from the node's own log. The lease lasts
 * a quarter of erase_within, which spaces the sweeps, and lets another node take over from one that
 * has died. */
#include "broker/cluster/node_internal.h"

#include "base/os/degradation.h"
#include "base/util/clock.h"

#include <stdlib.h>

#define MAX_COUNT 512
#define PAGE_BYTES (1u << 20)
#define LEAST_LEASE_MS 200
#define LEASE_RETRY_MS 100
#define FIRST_CAPACITY 1024
/* At 8 bytes a slot. If the deletions outgrow half of this, the rest of the stream is trimmed. */
#define MAX_CAPACITY (UINT64_C(1) << 21)

static void read_page(struct cluster *cluster, size_t raw_bytes);

static void stop(struct cluster *cluster, const char *failure)
{
    if (failure)
        degradation_report(DEGRADED_REDIS_NOT_ERASED, "%s", failure);
    free(cluster->eraser.deletions);
    cluster->eraser = (struct eraser){.retry_ms = clock_monotonic_ms() + LEASE_RETRY_MS};
}

/* Ends the sweep, and returns true, if a command has failed. */
static bool stop_on_error(struct cluster *cluster, const redisReply *reply)
{
    if (reply && reply->type != REDIS_REPLY_ERROR)
        return false;
    stop(cluster, reply ? reply->str : NULL);
    return true;
}

static void send_command(struct cluster *cluster, struct redis_command command)
{
    command.context = cluster;
    if (!redis_client_send(cluster->redis, REDIS_FOR_UPKEEP, &command))
        stop(cluster, NULL);
}

/* The set of deleted selectors */

/* The hash of a topic, or of the wildcard whose prefix this is. */
static uint64_t hash_of(const struct cluster *cluster, struct text text, bool is_prefix)
{
    struct hash_key key = cluster->sender.sequencer.facts.hash_key;
    key.words[0] ^= is_prefix;
    return max_u64(hash_text(&key, text), 1);
}

/* The slot that holds the hash, or else the free one where it belongs. */
static uint64_t *slot_for(uint64_t *slots, size_t capacity, uint64_t hash)
{
    size_t index = hash % capacity;
    while (slots[index] != 0 && slots[index] != hash)
        index = (index + 1) % capacity;
    return &slots[index];
}

static bool grow(struct eraser *eraser)
{
    size_t capacity = max_u64(FIRST_CAPACITY, 2 * eraser->capacity);
    uint64_t *slots = calloc(capacity, sizeof *slots);
    if (!slots)
        return false;
    for (size_t i = 0; i < eraser->capacity; i++)
        if (eraser->deletions[i] != 0)
            *slot_for(slots, capacity, eraser->deletions[i]) = eraser->deletions[i];
    free(eraser->deletions);
    eraser->deletions = slots;
    eraser->capacity = capacity;
    return true;
}

/* Returns false if out of memory. */
static bool add_deletion(struct cluster *cluster, struct text selector)
{
    struct eraser *eraser = &cluster->eraser;
    if (2 * eraser->deletion_count >= eraser->capacity && eraser->capacity < MAX_CAPACITY &&
        !grow(eraser))
        return false;
    bool is_wildcard = selector_is_wildcard(selector);
    selector.length -= is_wildcard;
    uint64_t hash = hash_of(cluster, selector, is_wildcard);
    uint64_t *slot = slot_for(eraser->deletions, eraser->capacity, hash);
    eraser->deletion_count += *slot == 0;
    *slot = hash;
    return true;
}

static bool has_deletion(const struct cluster *cluster, struct text text, bool is_prefix)
{
    const struct eraser *eraser = &cluster->eraser;
    return eraser->capacity > 0 &&
           *slot_for(eraser->deletions, eraser->capacity, hash_of(cluster, text, is_prefix)) != 0;
}

static bool are_all_deleted(const struct cluster *cluster, struct text topics)
{
    for (struct text topic; text_split(&topics, '\n', &topic);) {
        bool is_deleted = has_deletion(cluster, topic, false);
        for (size_t length = 0; !is_deleted && length <= topic.length; length++)
            if (length == 0 || topic.bytes[length - 1] == '/')
                is_deleted = has_deletion(cluster, (struct text){topic.bytes, length}, true);
        if (!is_deleted)
            return false;
    }
    return true;
}

/* The sweep */

static void on_finished(void *cluster, uint64_t tag, const redisReply *reply)
{
    (void)tag;
    if (!stop_on_error(cluster, reply))
        stop(cluster, NULL);
}

static void finish(void *context, uint64_t tag, const redisReply *reply)
{
    (void)tag;
    struct cluster *cluster = context;
    if (stop_on_error(cluster, reply))
        return;
    char id[REDIS_ID_TEXT_BYTES];
    struct text set[] = {TEXT("HSET"), key_name(&cluster->keys, KEY_META), TEXT("erased"),
                         cluster_id_format(cluster->eraser.through, id)};
    send_command(cluster, (struct redis_command){ARGUMENTS(set), .replied = on_finished});
}

static void trim_the_rest(struct cluster *cluster)
{
    char id[REDIS_ID_TEXT_BYTES];
    struct text trim[] = {TEXT("XTRIM"), key_name(&cluster->keys, KEY_STREAM), TEXT("MINID"),
                          cluster_id_format(cluster->eraser.cursor, id)};
    send_command(cluster, (struct redis_command){ARGUMENTS(trim), .replied = finish});
}

static void on_page_done(void *context, uint64_t tag, const redisReply *reply)
{
    (void)tag;
    struct cluster *cluster = context;
    if (stop_on_error(cluster, reply))
        return;
    if (2 * cluster->eraser.deletion_count > MAX_CAPACITY)
        trim_the_rest(cluster);
    else
        read_page(cluster, PAGE_BYTES);
}

/* The arguments of scripts/erase.lua that depend on the events. */
enum {
    ERASE_KEYS,
    ERASE_ARGUMENTS,
    ERASE_LIST_COUNT
};

static void add_erasure(const struct cluster *cluster, const struct record *event,
                        struct redis_arguments lists[ERASE_LIST_COUNT])
{
    char id[REDIS_ID_TEXT_BYTES];
    struct buffer note = {0};
    cluster_encode_note_id(&note, event->id);
    buffer_append_text(&note, TEXT(NOTE_ERASED));
    redis_arguments_add(&lists[ERASE_ARGUMENTS], cluster_id_format(event->id, id));
    redis_arguments_add_joined(&lists[ERASE_ARGUMENTS], buffer_text(&note), event->topics);
    redis_arguments_add_number(&lists[ERASE_ARGUMENTS], event->key.bytes != NULL);
    if (event->key.bytes)
        redis_arguments_add_joined(&lists[ERASE_KEYS],
                                   key_name(&cluster->keys, KEY_IDEMPOTENCY_PREFIX), event->key);
    lists[ERASE_ARGUMENTS].bytes.failed |= note.failed;
    buffer_free(&note);
}

/* Returns how many entries the page holds in full. */
static uint64_t examine(struct cluster *cluster, struct text entries,
                        struct redis_arguments lists[ERASE_LIST_COUNT])
{
    uint64_t count = 0;
    for (struct stream_entry entry; cluster_take_entry(&entries, &entry); count++) {
        cluster->eraser.cursor = entry.id;
        struct new_record new;
        if (cluster_decode_record(&entry, &new) != ENTRY_RECORD)
            continue;
        if (new.record.kind == RECORD_DELETE && !add_deletion(cluster, new.record.topics))
            lists[ERASE_ARGUMENTS].bytes.failed = true;
        else if (new.record.kind == RECORD_EVENT && are_all_deleted(cluster, new.record.topics))
            add_erasure(cluster, &new.record, lists);
    }
    return count;
}

static uint64_t lease_ms(const struct cluster *cluster)
{
    return max_u64(cluster->erase_within_ms / 4, LEAST_LEASE_MS);
}

static void send_erasures(struct cluster *cluster, struct redis_arguments lists[ERASE_LIST_COUNT])
{
    char digits[DECIMAL_BYTES];
    struct text eval[] = {
        TEXT("EVAL"),
        buffer_text(&cluster->scripts[SCRIPT_ERASE].text),
        text_decimal(3 + lists[ERASE_KEYS].count, digits),
        key_name(&cluster->keys, KEY_STREAM),
        key_name(&cluster->keys, KEY_NOTES),
        key_name(&cluster->keys, KEY_ERASER),
    };
    send_command(cluster,
                 (struct redis_command){ARGUMENTS(eval), .lists = lists,
                                        .list_count = ERASE_LIST_COUNT, .replied = on_page_done});
}

static void on_page(void *context, uint64_t raw_bytes, const redisReply *reply)
{
    struct cluster *cluster = context;
    if (stop_on_error(cluster, reply))
        return;
    struct text entries = redis_reply_text(reply);
    uint64_t announced = 0;
    if (redis_take_array(&entries, &announced) && announced == 0) {
        finish(cluster, 0, reply);
        return;
    }
    struct redis_arguments lists[ERASE_LIST_COUNT] = {0};
    redis_arguments_add_number(&lists[ERASE_ARGUMENTS], cluster->limits.max_notes);
    redis_arguments_add_number(&lists[ERASE_ARGUMENTS], lease_ms(cluster));
    uint64_t taken = examine(cluster, entries, lists);
    cluster->eraser.count = min_u64(max_u64(taken == announced ? 2 * taken : taken, 1), MAX_COUNT);
    if (taken > 0)
        send_erasures(cluster, lists);
    else if (raw_bytes < ENTRY_MAX_BYTES)
        read_page(cluster, ENTRY_MAX_BYTES);
    else
        stop(cluster, "the stream's entries make no sense");
    for (size_t i = 0; i < ERASE_LIST_COUNT; i++)
        buffer_free(&lists[i].bytes);
}

static void read_page(struct cluster *cluster, size_t raw_bytes)
{
    char before[1 + REDIS_ID_TEXT_BYTES] = "(", digits[DECIMAL_BYTES];
    cluster_id_format(cluster->eraser.cursor, before + 1);
    struct text range[] = {TEXT("XREVRANGE"), key_name(&cluster->keys, KEY_STREAM),
                           text_from(before), TEXT("-"),
                           TEXT("COUNT"),     text_decimal(cluster->eraser.count, digits)};
    send_command(cluster, (struct redis_command){ARGUMENTS(range), .raw_bytes = raw_bytes,
                                                 .replied = on_page, .tag = raw_bytes});
}

static void on_lease(void *cluster, uint64_t tag, const redisReply *reply)
{
    (void)tag;
    if (stop_on_error(cluster, reply))
        return;
    if (reply->type == REDIS_REPLY_NIL)
        stop(cluster, NULL);
    else
        read_page(cluster, PAGE_BYTES);
}

void eraser_start(struct cluster *cluster, struct event_id deletion)
{
    struct eraser *eraser = &cluster->eraser;
    if (eraser->is_running || clock_monotonic_ms() < eraser->retry_ms)
        return;
    *eraser = (struct eraser){.is_running = true,
                              .through = deletion,
                              .cursor = {deletion.epoch, deletion.number + 1},
                              .count = 1};
    char digits[DECIMAL_BYTES];
    struct text set[] = {TEXT("SET"), key_name(&cluster->keys, KEY_ERASER),   TEXT(""), TEXT("NX"),
                         TEXT("PX"),  text_decimal(lease_ms(cluster), digits)};
    send_command(cluster, (struct redis_command){ARGUMENTS(set), .replied = on_lease});
}
