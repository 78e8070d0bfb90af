/* Turns the log's commits and evictions into changes of rows. Recovery and a rebuild use the same
 * functions as live publishing, so every start and every node derives the same state. */
#include "broker/topics/table_internal.h"

#include "base/util/clock.h"

/* How far a memtable may outgrow its size, while the disk is slow, before changes are held back. */
#define BACKLOG_FOR_EVICTION (4u << 20)
#define BACKLOG_FOR_SLOWING (8u << 20)
#define BACKLOG_FOR_PUBLISHING (16u << 20)
/* On a full disk, only eviction can make room for the memtable. */
#define BACKLOG_ON_FAILING_DISK (128u << 20)

/* Events are counted by their own times, so those read back at a start do not look like a burst. */
static void set_written(struct topic_row *row, uint64_t time_ms)
{
    uint64_t period = time_ms / TOPIC_RATE_PERIOD_MS,
             last_period = row->written_ms / TOPIC_RATE_PERIOD_MS;
    if (period != last_period && period + 1 != last_period) {
        row->rate_events[1] = period == last_period + 1 ? row->rate_events[0] : 0;
        row->rate_events[0] = 0;
    }
    row->written_ms = time_ms;
}

static void create_if_unknown(struct topic_row *row, const struct record *record)
{
    if (row->created > 0)
        return;
    row->created = record->position;
    row->flags = record->is_first ? TOPIC_FIRST : 0;
    row->ttl_ms = record->ttl_ms;
    row->written_ms = record->time_us / 1000;
}

static void clear_end(struct topic_row *row)
{
    row->end = row->end_bytes = row->end_list = 0;
    row->flags &= ~(uint64_t)TOPIC_ABANDONED;
}

static void restart_timers(struct topic_table *table, struct topic_row *row,
                           const struct record *record)
{
    set_written(row, record->time_us / 1000);
    if (record->duration_ms > 0 && row->end == 0)
        row->finish_after_ms = record->duration_ms;
    if (row->finish_after_ms == 0 && row->ttl_ms == 0)
        return;
    /* A rebuild while running cannot see touches, so it gives each timer its whole time again. */
    row->silent_since_ms = table->state == TABLE_REBUILDING
                               ? table_steady_ms(table)
                               : table_steady_time_of(table, row->written_ms);
}

static void apply_event(struct topic_table *table, struct topic *topic, const struct record *record)
{
    struct topic_row *row = &topic->row;
    create_if_unknown(row, record);
    /* An event follows an end only if the node that accepted it had evicted that end. This node may
     * still have it. */
    clear_end(row);
    restart_timers(table, row, record);
    row->flags |= record->is_private ? TOPIC_HAS_PRIVATE : 0;
    row->rate_events[0]++;
    row->events++;
    row->bytes += record->length;
    row->last_event = record->position;
    row->last_event_bytes = record->length;
    row->last_event_list = record->list_index;
    hiding_after_event(table, topic);
    if (tenants_are_on(table))
        tenants_after_event(table, topic);
}

static void apply_end(struct topic_row *row, const struct record *record)
{
    create_if_unknown(row, record);
    clear_end(row);
    row->end = record->position;
    row->end_bytes = record->length;
    row->end_list = record->list_index;
    row->flags |= record_is_abandoned_end(record) ? TOPIC_ABANDONED : 0;
    row->finish_after_ms = 0;
}

/* A durable stream's record sets the ttl anew, because the time until a deadline shrinks. One
 * without a ttl leaves the timer as it is. */
static void apply_durable(struct topic_table *table, struct topic *topic,
                          const struct record *record)
{
    create_if_unknown(&topic->row, record);
    if (record->ttl_ms > 0) {
        topic->row.ttl_ms = record->ttl_ms;
        restart_timers(table, &topic->row, record);
    }
    durable_apply_record(table, topic, record);
}

static void apply_to_topic(struct topic_table *table, struct topic *topic,
                           const struct record *record)
{
    struct topic_row *row = &topic->row;
    if (record->kind == RECORD_EVENT) {
        apply_event(table, topic, record);
    } else if (record->kind == RECORD_END) {
        apply_end(row, record);
    } else if (record->kind == RECORD_ERASED) {
        row->erased = record->position;
        summary_raise(&table->summary->unlisted, record->position);
    } else if (row->created > 0 || record->duration_ms > 0 || record->creates) {
        /* A touch. */
        create_if_unknown(row, record);
        restart_timers(table, row, record);
    }
}

static bool has_topics(const struct record *record)
{
    return record_is_event_or_end(record) || record->kind == RECORD_TOUCH ||
           record->kind == RECORD_SETTINGS || record->kind == RECORD_ERASED;
}

/* Recovery does not validate topics, and a control character would name another key space. */
static bool is_usable(struct text name)
{
    return name.length > 0 && name.length <= TOPIC_MAX_BYTES &&
           (uint8_t)name.bytes[0] >= KEYS_TOPIC;
}

void table_apply_commit(struct topic_table *table, const struct record *record)
{
    if (record->kind == RECORD_DELETE)
        hiding_apply_deletion(table, record);
    if (!has_topics(record))
        return;
    struct text name;
    for (struct text rest = record->topics; text_split(&rest, '\n', &name);) {
        struct topic topic;
        if (!is_usable(name) || !topic_load(table, name, &topic))
            continue;
        if (record->kind != RECORD_SETTINGS)
            apply_to_topic(table, &topic, record);
        if (record->settings.bytes)
            apply_durable(table, &topic, record);
        topic_store(table, &topic);
        if (record_is_event_or_end(record))
            table_list_record(table, &topic.key, name, record);
    }
    if (record->publisher_id.bytes)
        table_list_publisher_id(table, record);
    if (record->key.bytes)
        idempotency_add(table, record);
    if (tenants_are_on(table) && record_is_event_or_end(record))
        tenants_after_entry(table, record);
}

void row_uncount_event(struct topic_row *row, uint64_t bytes)
{
    row->events -= row->events > 0;
    row->bytes -= min_u64(row->bytes, bytes);
}

void row_note_evicted(struct topic_row *row, uint64_t position)
{
    row->evicted = max_u64(row->evicted, position);
    if (row->last_event == position)
        row->last_event_bytes = row->last_event_list = 0;
    if (row->end == position)
        clear_end(row);
}

/* A rebuild leaves out a record that it cannot read, and records it as lost. Eviction may be able
 * to read it later. Other records in a lost range may well be in the index. */
static bool was_left_out(struct topic_table *table, const struct topic *topic, uint64_t position)
{
    if (table->state == TABLE_REBUILDING || !log_shared_in_lost_range(table->log_shared, position))
        return false;
    uint64_t listed;
    struct position_page page = {.positions = &listed, .capacity = 1};
    return table_check(table, index_reader_walk(table->index, &topic->key, position - 1, position,
                                                false, &page)) &&
           page.done && page.count == 0;
}

static void evict_from_row(struct topic_row *row, const struct record *record)
{
    if (row->kept_event == record->position)
        row->kept_event = 0;
    if (row->kept_end == record->position)
        row->kept_end = 0;
    if (record->position < row->first_readable)
        return;
    if (record->kind == RECORD_EVENT)
        row_uncount_event(row, record->length);
    row_note_evicted(row, record->position);
}

/* Where a row notes that it keeps this entry; NULL if the entry is not its newest event or end. */
static uint64_t *keeping_field(struct topic_row *row, uint64_t position)
{
    if (position == row->last_event)
        return &row->kept_event;
    return position == row->end ? &row->kept_end : NULL;
}

/* A row can note only one kept event and one kept end. After a deletion, the old ones may still be
 * waiting to be released. */
static bool must_wait_for_release(struct topic_table *table, const struct record *record)
{
    struct text name;
    for (struct text rest = record->topics; text_split(&rest, '\n', &name);) {
        struct topic topic;
        if (!is_usable(name) || !topic_load_stored(table, name, &topic))
            continue;
        const uint64_t *kept = keeping_field(&topic.row, record->position);
        if (kept && *kept > 0 && *kept < topic.row.first_readable)
            return true;
    }
    return false;
}

enum log_eviction table_apply_eviction(struct topic_table *table, const struct record *record,
                                       bool past_eviction)
{
    bool keeps = log_writer_limits(table->log, record->list_index).keep == KEEP_LATEST ||
                 table->state == TABLE_REBUILDING;
    enum log_eviction decision = LOG_RELEASED_BEFORE;
    struct text name;
    for (struct text rest = record->topics; text_split(&rest, '\n', &name);) {
        struct topic topic;
        if (!is_usable(name) || !topic_load(table, name, &topic))
            continue;
        if (topic_row_holds(&topic.row, record->position, past_eviction)) {
            uint64_t *kept = keeps ? keeping_field(&topic.row, record->position) : NULL;
            if (kept)
                *kept = record->position;
            else if (past_eviction || !was_left_out(table, &topic, record->position))
                evict_from_row(&topic.row, record);
            decision = kept || decision == LOG_KEPT ? LOG_KEPT : LOG_EVICTED;
        }
        topic_store(table, &topic);
    }
    return table_is_working(table) ? decision : LOG_EVICT_LATER;
}

static bool follows_the_log(const struct topic_table *table)
{
    return table->state == TABLE_READY || table->state == TABLE_RECOVERING;
}

static bool on_added(void *context, const struct record *record)
{
    struct topic_table *table = context;
    return table->state != TABLE_READY ||
           (index_writer_backlog(table->writer) < BACKLOG_FOR_PUBLISHING &&
            (record->kind != RECORD_DELETE || !hiding_is_full(&table->hiding)));
}

bool topic_table_is_behind(const struct topic_table *table)
{
    return table->state == TABLE_READY && !index_writer_flush_error(table->writer) &&
           index_writer_backlog(table->writer) >= BACKLOG_FOR_SLOWING;
}

void topic_table_observe_records(struct topic_table *table, record_observer *observe, void *context)
{
    table->observe_record = observe;
    table->observer_context = context;
}

static void on_committed(void *context, const struct record *record)
{
    struct topic_table *table = context;
    if (table->observe_record)
        table->observe_record(table->observer_context, record);
    if (!follows_the_log(table))
        return;
    if (table->is_starting_empty) {
        rebuild_adopt_earlier_losses(table);
        rebuild_apply_old_timers(table, record->position);
    }
    table_apply_commit(table, record);
    table->rebuild.released_through = record->position;
    table_note_work(table, record);
    while (table->state == TABLE_RECOVERING && hiding_is_full(&table->hiding) && hiding_work(table))
        continue;
}

static bool may_evict(struct topic_table *table, const struct record *record)
{
    size_t limit =
        index_writer_flush_error(table->writer) ? BACKLOG_ON_FAILING_DISK : BACKLOG_FOR_EVICTION;
    if (!follows_the_log(table) || index_writer_backlog(table->writer) > limit)
        return false;
    return list_is_empty(&table->hiding.jobs) || !record_is_event_or_end(record) ||
           !must_wait_for_release(table, record);
}

static enum log_eviction on_evict(void *context, const struct record *record)
{
    struct topic_table *table = context;
    if (!may_evict(table, record))
        return LOG_EVICT_LATER;
    const struct log_segment_list *list = &table->log_shared->segments.lists[record->list_index];
    bool was_passed = record->position <= list->evicted_through && !table->is_starting_empty;
    enum log_eviction decision = record_is_event_or_end(record)
                                     ? table_apply_eviction(table, record, was_passed)
                                     : LOG_EVICTED;
    if ((decision == LOG_EVICTED || decision == LOG_RELEASED_BEFORE) && !list->holds_kept) {
        summary_raise(&table->summary->unlisted, record->position);
        summary_raise(&table->summary->gone_through[record->list_index], record->position);
    }
    table_note_work(table, record);
    return decision;
}

static enum log_room on_make_room(void *context, const struct record *oldest, size_t *work)
{
    struct topic_table *table = context;
    if (!tenants_are_on(table))
        return LOG_ROOM_EVICT_OLDEST;
    return may_evict(table, oldest) ? tenants_make_room(table, oldest, work) : LOG_ROOM_LATER;
}

static uint64_t on_released_through(void *context)
{
    const struct topic_table *table = context;
    return follows_the_log(table) ? hiding_done_through(table) : 0;
}

static void on_point_wanted(void *context)
{
    struct topic_table *table = context;
    table->is_point_wanted = true;
    table_wake(table);
}

struct log_observer table_observer(struct topic_table *table)
{
    return (struct log_observer){
        .context = table,
        .added = on_added,
        .committed = on_committed,
        .evict = on_evict,
        .make_room = on_make_room,
        .is_needed = garbage_judge_record,
        .released_through = on_released_through,
        .point_wanted = on_point_wanted,
    };
}
