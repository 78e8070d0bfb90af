/* After the history's file header come records, each a text that holds a kind, fields and a CRC.
 * Replaying them in order gives the queue and the members. docs/reference/history-format.md has the
 * layout.
 *
 * A compaction writes the waiting webhooks and then the members, in slices. Both go on changing
 * meanwhile, so the last slice ends with the records of those changes. */
#include "broker/presence/webhook_queue.h"

#include "base/os/activity.h"
#include "base/os/degradation.h"
#include "base/util/clock.h"
#include "base/util/crc32c.h"
#include "base/util/random.h"
#include "broker/log/state_file.h"
#include "shm/log/files.h"

#include <errno.h>
#include <stdlib.h>

#define FILE_NAME "presence"
#define MAX_BYTES (64u << 20)
/* Webhooks are sent without having been saved once a write has taken this long. */
#define SLOW_WRITE_MS 2000
#define RETRY_WRITE_MS 1000

enum record_type {
    RECORD_QUEUED = 1, /* a join or a leave also changes the members */
    RECORD_REMOVED,
    RECORD_MEMBER,
    RECORD_WAITING, /* as RECORD_QUEUED, but it does not change the members */
};

struct item {
    struct list link;
    struct webhook webhook;
    uint64_t number; /* counts the items of this run; 0 for one from the file */
    size_t bytes;
    char storage[];
};

struct webhook_queue {
    struct roster *roster;
    struct list lanes[WEBHOOK_LANES];
    size_t bytes;
    uint64_t first_id; /* random, so that ids differ between runs and between nodes */
    uint64_t added, saving_through, saved_through; /* item numbers */

    struct state_file file;
    struct buffer record;
    /* During a compaction: each lane's next link to write, and the records since it began. */
    struct list *unwritten[WEBHOOK_LANES];
    struct buffer changes;
    struct callback saved;
    bool is_saving;
    uint64_t failed_ms;  /* when the last write failed, or 0 if it did not; monotonic */
    uint64_t removed_ms; /* of the first removal since the file was replaced, or 0; monotonic */
};

static struct item *first_item(const struct webhook_queue *queue, size_t lane)
{
    const struct list *head = &queue->lanes[lane];
    return list_is_empty(head) ? NULL : container_of(head->next, struct item, link);
}

static struct item *append_item(struct webhook_queue *queue, const struct webhook *webhook)
{
    const struct presence_member *from = &webhook->member;
    size_t bytes =
        sizeof(struct item) + from->topic.length + from->subject.length + from->info.length;
    struct item *item = malloc(bytes);
    if (!item)
        return NULL;
    *item = (struct item){.webhook = *webhook, .bytes = bytes};
    struct presence_member *to = &item->webhook.member;
    to->topic = text_copy(item->storage, from->topic);
    to->subject = text_copy(item->storage + from->topic.length, from->subject);
    to->info = text_copy(item->storage + from->topic.length + from->subject.length, from->info);
    list_append(&queue->lanes[crc32c(to->topic.bytes, to->topic.length) % WEBHOOK_LANES],
                &item->link);
    queue->bytes += bytes;
    activity_add(ACTIVITY_WEBHOOKS_QUEUED, 1);
    return item;
}

static void free_first(struct webhook_queue *queue, size_t lane)
{
    struct item *item = container_of(list_take(&queue->lanes[lane]), struct item, link);
    if (queue->unwritten[lane] == &item->link)
        queue->unwritten[lane] = queue->lanes[lane].next;
    queue->bytes -= item->bytes;
    free(item);
    activity_add(ACTIVITY_WEBHOOKS_QUEUED, -1);
}

/* Writing */

static struct buffer *begin_record(struct webhook_queue *queue, enum record_type type)
{
    buffer_clear(&queue->record);
    binary_put_u8(&queue->record, (uint8_t)type);
    return &queue->record;
}

static void end_record(const struct webhook_queue *queue, struct buffer *out)
{
    binary_put_text(out, buffer_text(&queue->record));
    binary_put_u32(out, crc32c(queue->record.bytes, queue->record.length));
    out->failed |= queue->record.failed;
}

/* Too many changes make the compaction fail, and it is then started again. */
static void end_change(struct webhook_queue *queue)
{
    end_record(queue, &queue->file.pending);
    if (!queue->file.is_compacting)
        return;
    end_record(queue, &queue->changes);
    queue->changes.failed |= queue->changes.length > MAX_BYTES;
}

static void begin_webhook(struct webhook_queue *queue, enum record_type type,
                          const struct webhook *webhook)
{
    struct buffer *out = begin_record(queue, type);
    binary_put_u64(out, webhook->id);
    binary_put_u64(out, webhook->time_ms);
    binary_put_u8(out, (uint8_t)webhook->type);
    binary_put_u8(out, webhook->is_unshared);
    presence_member_put(out, &webhook->member);
}

static bool slice_has_room(const struct webhook_queue *queue)
{
    return queue->file.pending.length < STATE_FILE_SLICE_BYTES && !queue->file.pending.failed;
}

/* Writes the webhooks that were in the lane when the compaction began. Returns true once all are
 * written. */
static bool write_lane(struct webhook_queue *queue, size_t lane)
{
    for (struct list **next = &queue->unwritten[lane]; *next != &queue->lanes[lane];
         *next = (*next)->next) {
        const struct item *item = container_of(*next, struct item, link);
        if (item->number > queue->saving_through)
            break;
        if (!slice_has_room(queue))
            return false;
        begin_webhook(queue, RECORD_WAITING, &item->webhook);
        end_record(queue, &queue->file.pending);
    }
    return true;
}

static bool write_member(void *context, const struct presence_member *member)
{
    struct webhook_queue *queue = context;
    presence_member_put(begin_record(queue, RECORD_MEMBER), member);
    end_record(queue, &queue->file.pending);
    return slice_has_room(queue);
}

static bool write_slice(void *context, bool is_first)
{
    struct webhook_queue *queue = context;
    if (is_first) {
        for (size_t lane = 0; lane < WEBHOOK_LANES; lane++)
            queue->unwritten[lane] = queue->lanes[lane].next;
        roster_start_scan(queue->roster);
        queue->removed_ms = 0;
    }
    for (size_t lane = 0; lane < WEBHOOK_LANES; lane++)
        if (!write_lane(queue, lane))
            return false;
    if (!roster_scan(queue->roster, write_member, queue))
        return false;
    buffer_append_text(&queue->file.pending, buffer_text(&queue->changes));
    queue->file.pending.failed |= queue->changes.failed;
    queue->saving_through = queue->added;
    return true;
}

static void on_saved(void *context, int errnum)
{
    struct webhook_queue *queue = context;
    queue->is_saving = false;
    buffer_free(&queue->changes);
    queue->saved_through = queue->saving_through;
    queue->failed_ms = errnum ? clock_monotonic_ms() : 0;
    if (errnum)
        degradation_report(DEGRADED_WEBHOOKS_NOT_SAVED, "%s", strerror(errnum));
    else
        degradation_clear(DEGRADED_WEBHOOKS_NOT_SAVED);
    callback_call(queue->saved);
}

static void start_saving(struct webhook_queue *queue)
{
    if (queue->file.pending.length == 0 && !queue->file.must_compact)
        return;
    queue->is_saving = true;
    queue->saving_through = queue->added;
    state_file_save(&queue->file, on_saved, queue);
}

void webhook_queue_save(struct webhook_queue *queue, uint64_t erase_within_ms)
{
    uint64_t now_ms = clock_monotonic_ms();
    if (queue->file.pending.length > MAX_BYTES) {
        buffer_free(&queue->file.pending);
        state_file_request_compaction(&queue->file);
    }
    if (queue->removed_ms > 0 && now_ms - queue->removed_ms >= erase_within_ms / 2)
        state_file_request_compaction(&queue->file);
    if (queue->is_saving && job_thread_busy_ms(queue->file.thread) >= SLOW_WRITE_MS)
        degradation_report(DEGRADED_WEBHOOKS_NOT_SAVED, "history.dir does not respond");
    if (!queue->is_saving && (!queue->failed_ms || now_ms - queue->failed_ms >= RETRY_WRITE_MS))
        start_saving(queue);
}

/* The queue */

const struct webhook *webhook_queue_first(const struct webhook_queue *queue, size_t lane)
{
    const struct item *item = first_item(queue, lane);
    return item ? &item->webhook : NULL;
}

bool webhook_queue_first_is_saved(const struct webhook_queue *queue, size_t lane)
{
    return first_item(queue, lane)->number <= queue->saved_through || queue->failed_ms > 0 ||
           job_thread_busy_ms(queue->file.thread) >= SLOW_WRITE_MS;
}

void webhook_queue_remove_first(struct webhook_queue *queue, size_t lane)
{
    struct buffer *out = begin_record(queue, RECORD_REMOVED);
    binary_put_u8(out, (uint8_t)lane);
    binary_put_u64(out, first_item(queue, lane)->webhook.id);
    end_change(queue);
    free_first(queue, lane);
    if (queue->removed_ms == 0)
        queue->removed_ms = clock_monotonic_ms();
}

static void remove_oldest(struct webhook_queue *queue)
{
    size_t oldest = 0;
    uint64_t oldest_ms = UINT64_MAX;
    for (size_t lane = 0; lane < WEBHOOK_LANES; lane++) {
        const struct webhook *first = webhook_queue_first(queue, lane);
        if (first && first->time_ms <= oldest_ms) {
            oldest = lane;
            oldest_ms = first->time_ms;
        }
    }
    webhook_queue_remove_first(queue, oldest);
}

size_t webhook_queue_add(struct webhook_queue *queue, const struct webhook *webhook)
{
    size_t dropped = 0;
    for (; queue->bytes >= MAX_BYTES; dropped++)
        remove_oldest(queue);
    struct item *item = append_item(queue, webhook);
    if (!item)
        return dropped + 1;
    item->number = ++queue->added;
    item->webhook.id = queue->first_id + item->number;
    begin_webhook(queue, RECORD_QUEUED, &item->webhook);
    end_change(queue);
    return dropped;
}

/* Reading */

static bool replay_webhook(struct webhook_queue *queue, struct binary_reader *fields,
                           bool changes_members)
{
    struct webhook webhook;
    webhook.id = binary_get_u64(fields);
    webhook.time_ms = binary_get_u64(fields);
    webhook.type = binary_get_u8(fields);
    webhook.is_unshared = binary_get_u8(fields);
    if (!presence_member_get(fields, &webhook.member) || webhook.type >= WEBHOOK_TYPE_COUNT)
        return false;
    if (changes_members && webhook.type == WEBHOOK_JOIN)
        roster_restore(queue->roster, &webhook.member);
    else if (changes_members && webhook.type == WEBHOOK_LEAVE)
        roster_unrestore(queue->roster, &webhook.member);
    return append_item(queue, &webhook) != NULL;
}

static bool replay(struct webhook_queue *queue, struct text record)
{
    struct binary_reader fields = {.rest = record};
    uint8_t type = binary_get_u8(&fields);
    if (type == RECORD_QUEUED || type == RECORD_WAITING)
        return replay_webhook(queue, &fields, type == RECORD_QUEUED);
    if (type == RECORD_REMOVED) {
        size_t lane = binary_get_u8(&fields) % WEBHOOK_LANES;
        const struct webhook *first = webhook_queue_first(queue, lane);
        if (first && first->id == binary_get_u64(&fields))
            free_first(queue, lane);
        return true;
    }
    struct presence_member member;
    if (type != RECORD_MEMBER || !presence_member_get(&fields, &member))
        return false;
    roster_restore(queue->roster, &member);
    return true;
}

static void replay_all(struct webhook_queue *queue, struct text content)
{
    struct binary_reader reader = {.rest = content};
    (void)binary_get_bytes(&reader, log_file_header().length);
    size_t unread = 0;
    while (reader.rest.length > 0 && !reader.failed) {
        size_t left = reader.rest.length;
        struct text record = binary_get_text(&reader);
        uint32_t crc = binary_get_u32(&reader);
        if (reader.failed)
            unread += left;
        else if (crc != crc32c(record.bytes, record.length) || !replay(queue, record))
            unread += left - reader.rest.length;
    }
    if (unread > 0)
        degradation_report(DEGRADED_WEBHOOKS_DROPPED,
                           "%zu bytes of the file \"" FILE_NAME "\" are torn or corrupt", unread);
}

/* Returns 0 or an errno value. */
static int load(struct webhook_queue *queue)
{
    struct buffer content = {0};
    int errnum = log_file_read(queue->file.folder, FILE_NAME, &content);
    if (!errnum) {
        replay_all(queue, buffer_text(&content));
        state_file_request_compaction(&queue->file);
    }
    buffer_free(&content);
    return errnum == ENOENT ? 0 : errnum;
}

static void release(struct webhook_queue *queue)
{
    job_thread_free(queue->file.thread);
    for (size_t lane = 0; lane < WEBHOOK_LANES; lane++)
        while (first_item(queue, lane))
            free_first(queue, lane);
    state_file_free(&queue->file);
    buffer_free(&queue->record);
    buffer_free(&queue->changes);
    free(queue);
}

struct webhook_queue *webhook_queue_open(struct event_base *base, int folder, struct roster *roster,
                                         struct callback saved, struct error *error)
{
    struct webhook_queue *queue = malloc(sizeof *queue);
    if (!queue) {
        error_set(error, ERROR_UNAVAILABLE, "cannot start webhooks: out of memory");
        return NULL;
    }
    *queue = (struct webhook_queue){
        .roster = roster,
        .file = {.name = FILE_NAME, .folder = folder, .write_slice = write_slice, .context = queue},
        .saved = saved,
    };
    for (size_t lane = 0; lane < WEBHOOK_LANES; lane++)
        list_init(&queue->lanes[lane]);
    bool is_ready = random_fill(&queue->first_id, sizeof queue->first_id) &&
                    (queue->file.thread = job_thread_new(base));
    int errnum = is_ready ? load(queue) : errno;
    if (is_ready && !errnum)
        return queue;
    error_set(error, ERROR_UNAVAILABLE, "history.dir: cannot load the file \"" FILE_NAME "\": %s",
              strerror(errnum));
    release(queue);
    return NULL;
}

void webhook_queue_close(struct webhook_queue *queue)
{
    if (!queue)
        return;
    job_thread_wait(queue->file.thread);
    start_saving(queue);
    release(queue);
}
