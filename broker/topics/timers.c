/* The finish_after and ttl timers. Their queue is a key space of the index, sorted by due time, so
 * it takes no private memory and needs no loading at start.
 *
 * A topic has at most one entry, which may be too early: a publish only changes the row. When the
 * entry comes due, the row says whether to fire or to queue the topic again. */
#include "broker/topics/table_internal.h"

#include <endian.h>

#define ENTRIES_PER_SLICE 128
#define REPEAT_MS 500
#define IDLE_MS 1000
#define KEY_HEAD_BYTES (1 + sizeof(uint64_t))

static struct text entry_key(uint64_t due_ms, struct text topic, struct key_bytes *out)
{
    uint64_t sortable = htobe64(due_ms);
    out->bytes[0] = KEYS_TIMER;
    memcpy(out->bytes + 1, &sortable, sizeof sortable);
    text_copy(out->bytes + KEY_HEAD_BYTES, topic);
    return (struct text){out->bytes, KEY_HEAD_BYTES + topic.length};
}

static uint64_t due_ms_of_key(struct text key)
{
    uint64_t sortable = 0;
    if (key.length >= KEY_HEAD_BYTES)
        memcpy(&sortable, key.bytes + 1, sizeof sortable);
    return be64toh(sortable);
}

static void move_cursor(struct timers *timers, struct text key)
{
    /* Without memory the cursor is empty, which only means that old entries are passed again. */
    buffer_clear(&timers->cursor);
    buffer_append_text(&timers->cursor, key);
}

static void set_entry(struct topic_table *table, uint64_t due_ms, struct text topic, bool exists)
{
    struct key_bytes bytes;
    struct index_key key = index_reader_key(table->index, entry_key(due_ms, topic, &bytes));
    table_set(table, &key, exists ? TEXT("+") : TEXT(""));
    if (!exists)
        return;
    if (text_compare(key.text, buffer_text(&table->timers.cursor)) <= 0)
        move_cursor(&table->timers, (struct text){bytes.bytes, KEY_HEAD_BYTES});
    if (due_ms < table->timers.next_ms) {
        table->timers.next_ms = due_ms;
        table_wake(table);
    }
}

/* Clock readings are rounded down, so one millisecond is added to keep a timer from being early. */
static uint64_t deadline_ms(const struct topic_table *table, const struct topic_row *row,
                            uint64_t duration_ms)
{
    return duration_ms ? row->silent_since_ms + duration_ms + table->listener.grace_ms + 1
                       : UINT64_MAX;
}

static uint64_t next_deadline_ms(const struct topic_table *table, const struct topic_row *row)
{
    return min_u64(deadline_ms(table, row, row->finish_after_ms),
                   deadline_ms(table, row, row->ttl_ms));
}

void timers_update(struct topic_table *table, struct topic *topic)
{
    struct topic_row *row = &topic->row;
    const struct topic_row *stored = &topic->stored;
    uint64_t due_ms = next_deadline_ms(table, row);
    if (due_ms == UINT64_MAX)
        row->timer_ms = row->silent_since_ms = 0;
    else if (row->timer_ms == 0 ||
             (due_ms < row->timer_ms && due_ms != next_deadline_ms(table, stored)))
        row->timer_ms = due_ms;
    if (row->timer_ms == stored->timer_ms)
        return;
    if (stored->timer_ms > 0)
        set_entry(table, stored->timer_ms, topic->key.text, false);
    if (row->timer_ms > 0)
        set_entry(table, row->timer_ms, topic->key.text, true);
}

static void fire(struct topic_table *table, struct text name, uint64_t entry_ms, uint64_t now_ms)
{
    struct topic topic;
    if (!topic_load(table, name, &topic))
        return;
    struct topic_row *row = &topic.row;
    if (topic.stored.timer_ms != entry_ms)
        set_entry(table, entry_ms, name, false);
    uint64_t due_ms = next_deadline_ms(table, row);
    bool is_current = row->timer_ms == entry_ms;
    if (is_current)
        row->timer_ms = due_ms > now_ms ? due_ms : now_ms + REPEAT_MS;
    topic_store(table, &topic);
    if (is_current && due_ms <= now_ms && table_is_working(table)) {
        bool is_ttl = deadline_ms(table, row, row->ttl_ms) <= now_ms;
        table->listener.expired(table->listener.context, name, row,
                                is_ttl ? TOPIC_TIMER_TTL : TOPIC_TIMER_FINISH);
    }
}

/* Fires the due entries of a batch, and sets the time at which to look again. */
static void fire_batch(struct topic_table *table, struct text batch, bool is_last, uint64_t now_ms)
{
    struct timers *timers = &table->timers;
    timers->next_ms = UINT64_MAX;
    for (struct binary_reader items = {.rest = batch};
         items.rest.length > 0 && table_is_working(table);) {
        struct text key = binary_get_text(&items);
        bool exists = binary_get_text(&items).length > 0 && key.length > KEY_HEAD_BYTES;
        uint64_t due_ms = due_ms_of_key(key);
        if (due_ms > now_ms) {
            timers->next_ms = min_u64(timers->next_ms, due_ms);
            return;
        }
        move_cursor(timers, key);
        if (exists)
            fire(table, text_skip(key, KEY_HEAD_BYTES), due_ms, now_ms);
    }
    if (!is_last)
        timers->next_ms = now_ms;
}

uint64_t timers_work(struct topic_table *table)
{
    static const char prefix[] = {KEYS_TIMER};
    struct timers *timers = &table->timers;
    uint64_t now_ms = table_steady_ms(table);
    if (!table->listener.expired)
        return IDLE_MS;
    if (timers->next_ms <= now_ms) {
        struct buffer batch = {0};
        bool is_last;
        enum index_result result =
            index_reader_scan(table->index, (struct text){prefix, 1}, buffer_text(&timers->cursor),
                              ENTRIES_PER_SLICE, &batch, &is_last);
        if (result == INDEX_RETRY)
            timers->next_ms = now_ms + REPEAT_MS;
        else if (table_check(table, result))
            fire_batch(table, buffer_text(&batch), is_last, now_ms);
        buffer_free(&batch);
    }
    return timers->next_ms > now_ms ? min_u64(timers->next_ms - now_ms, IDLE_MS) : 0;
}
