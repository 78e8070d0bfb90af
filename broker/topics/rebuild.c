/* Fills an empty index. At start-up the log's recovery supplies the records, and this file adds
 * what only history format 1 knew. While running, it reads the log itself, in slices. Publishing
 * and eviction wait meanwhile, and readers are told to retry. */
#include "broker/topics/table_internal.h"

#include "base/os/degradation.h"
#include "base/util/clock.h"
#include "base/util/varint.h"
#include "broker/log/eviction_marks.h"
#include "shm/topics/old_marks.h"

#define RECORDS_PER_SLICE 1024
/* A disk that keeps failing must not cause one rebuild after another without a pause. */
#define PAUSE_MS 2000
#define RETRY_MS 10
/* Publishing waits for a rebuild, so it waits at most about 5 s in all for damaged records. */
#define MAX_REREADS 500

_Static_assert(OLD_MARK_SETS == EVICTION_MARK_SETS, "the marks keep their sets");
_Static_assert(TOPIC_PREFIX_DEPTH == EVICTION_MARK_DEPTH, "each wildcard with a row has a mark");

void table_break(struct topic_table *table, const char *cause)
{
    if (table->state == TABLE_BROKEN)
        return;
    degradation_report(DEGRADED_INDEX_REBUILDING, "%s", cause);
    if (table->state == TABLE_REBUILDING)
        table->rebuild.released_through =
            max_u64(table->rebuild.released_through, table->rebuild.position);
    table->state = TABLE_BROKEN;
    index_writer_set_rebuilding(table->writer, true);
    table_wake(table);
}

/* Only the lost index knew which entries had been deleted, trimmed or replaced before eviction or
 * compaction removed them. So a cursor from before those gets an uncertain gap. */
static void forget_removed_entries(struct topic_table *table, bool are_evictions_known)
{
    const struct log_shared *log = table->log_shared;
    for (uint32_t used = log->lists_used; used; used &= used - 1) {
        const struct log_segment_list *list = &log->segments.lists[__builtin_ctz(used)];
        const struct log_segment_order *order = &list->orders[list->version % 2];
        uint64_t last = are_evictions_known && !list->holds_kept ? 0 : list->evicted_through;
        for (size_t i = 0; i < order->count; i++) {
            const struct log_segment *segment = &log->segments.segments[order->slots[i]];
            if (segment->file.generation > 0)
                last = max_u64(last, segment->last);
        }
        summary_raise(&table->summary->unlisted, max_u64(last, list->evicted_through));
        summary_raise(&table->summary->forgotten, last);
    }
}

static void start_rebuild(struct topic_table *table)
{
    index_writer_clear(table->writer);
    hiding_clear(&table->hiding);
    tenants_configure(table, true);
    buffer_clear(&table->timers.cursor);
    table->timers.next_ms = 0;
    table->is_saved = false;
    table->totals.finish_timers = table->totals.durable_streams = 0;
    memset(table->totals.latest_bytes, 0, sizeof table->totals.latest_bytes);
    table->totals.uncertain_since_ms = clock_wall_ms();

    struct index_summary *summary = table->summary;
    summary->deletions_pending = false;
    summary->old_marks_through = 0;
    summary->uncertain_is_recent = true;
    summary_raise(&summary->uncertain,
                  max_u64(summary->evicted, table->log_shared->last_evicted_entry));
    forget_removed_entries(table, false);

    table->rebuild.position = summary->all_gone_through;
    table->rebuild.not_before_ms = clock_monotonic_ms() + PAUSE_MS;
    table->rebuild.rereads_left = MAX_REREADS;
    table->state = TABLE_REBUILDING;
}

/* The first position after `position` that a segment covers, or UINT64_MAX. */
static uint64_t next_position(const struct log_shared *log, uint64_t position)
{
    uint64_t next = UINT64_MAX;
    for (uint32_t used = log->lists_used; used; used &= used - 1) {
        struct log_place place;
        next = min_u64(next, log_segment_table_locate(&log->segments, (unsigned)__builtin_ctz(used),
                                                      position + 1, &place));
    }
    return next;
}

/* Applying a record may read others, which would overwrite the log reader's copy of it. */
static bool apply_entry(struct topic_table *table, const struct log_entry *entry)
{
    struct buffer copy = {0};
    struct record record = *entry->record;
    size_t start = record_begin(&copy, &record);
    if (entry->is_end)
        buffer_append_text(&copy, record.wire);
    bool is_copied = !copy.failed;
    if (is_copied) {
        bool past_eviction = entry->past_eviction;
        record_end(&copy, start);
        record_view(copy.bytes, &record);
        record.length = entry->record->length;
        table->rebuild.position = record.position;
        table_apply_commit(table, &record);
        if (past_eviction && record_is_event_or_end(&record))
            table_apply_eviction(table, &record, false);
        table_make_room(table);
    }
    buffer_free(&copy);
    return is_copied;
}

/* No replay finds a record that the index lacks, even if the disk can read it later. So a damaged
 * record is read again while rereads are left, and is then recorded as lost. Returns false if the
 * rebuild must try this position again. */
static bool index_record(struct topic_table *table, uint64_t position, size_t *work)
{
    struct log_entry entry = {0};
    enum log_step step = log_writer_read(table->log, position, &entry);
    if (step == LOG_RETRY)
        return false;
    if (step == LOG_ENTRY)
        *work += entry.record->length / 4096;
    if (entry.record)
        return apply_entry(table, &entry);
    if (step != LOG_DAMAGED || log_shared_in_lost_range(table->log_shared, position))
        return true;
    if (table->rebuild.rereads_left > 0) {
        table->rebuild.rereads_left--;
        log_reader_refresh(log_writer_reader(table->log));
        return false;
    }
    log_writer_give_up(table->log, position);
    return true;
}

uint64_t rebuild_work(struct topic_table *table)
{
    if (table->state == TABLE_BROKEN) {
        uint64_t wait_ms = clock_since(table->rebuild.not_before_ms, clock_monotonic_ms());
        /* A compaction would drop records that the rebuild has counted. */
        if (!log_writer_pause_compaction(table->log, true) || wait_ms > 0 || table->point)
            return max_u64(wait_ms, RETRY_MS);
        start_rebuild(table);
    }
    for (size_t work = 0; work < RECORDS_PER_SLICE && table_is_working(table); work++) {
        /* Each deletion is completed before the next record, to keep the releases in order. */
        if (hiding_work(table))
            return 0;
        if (index_writer_backlog(table->writer) > 0 && !index_writer_flush_error(table->writer))
            return 1;
        uint64_t position = next_position(table->log_shared, table->rebuild.position);
        if (position > table->log_shared->committed) {
            table->state = TABLE_READY;
            table->rebuild.released_through = table->log_shared->committed;
            table->is_point_wanted = true;
            index_writer_set_rebuilding(table->writer, false);
            log_writer_pause_compaction(table->log, false);
            degradation_clear(DEGRADED_INDEX_REBUILDING);
            break;
        }
        if (!index_record(table, position, &work))
            return RETRY_MS;
        table->rebuild.position = position;
    }
    return 0;
}

void rebuild_apply_old_timers(struct topic_table *table, uint64_t position)
{
    struct text *rest = &table->old_timers;
    for (struct old_timer timer; rest->length > 0; *rest = text_skip(*rest, sizeof timer)) {
        memcpy(&timer, rest->bytes, sizeof timer);
        if (timer.position >= position && position != UINT64_MAX)
            return;
        struct topic topic;
        if (topic_error(timer.topic) || !topic_load(table, timer.topic, &topic) ||
            (topic.row.created == 0 && timer.duration_ms == 0))
            continue;
        if (topic.row.created == 0)
            topic.row.created = max_u64(1, min_u64(timer.position, table->log_shared->committed));
        topic.row.finish_after_ms = topic.row.end ? 0 : timer.duration_ms;
        topic.row.written_ms = timer.time_ms;
        topic.row.silent_since_ms = table_steady_time_of(table, timer.time_ms);
        topic_store(table, &topic);
        table_make_room(table);
    }
}

static void set_position(struct topic_table *table, struct text text, uint64_t position)
{
    char bytes[VARINT_MAX_BYTES];
    struct index_key key = index_reader_key(table->index, text);
    if (position > 0)
        table_set(table, &key,
                  (struct text){bytes, (size_t)(varint_write(bytes, position) - bytes)});
}

void rebuild_adopt_earlier_losses(struct topic_table *table)
{
    if (table->has_earlier_losses)
        return;
    table->has_earlier_losses = true;
    const struct log_shared *log = table->log_shared;
    const struct eviction_marks *marks = log_writer_marks(table->log);
    struct index_summary *summary = table->summary;
    for (size_t index = 0; index < EVICTION_MARK_SETS; index++) {
        if (!eviction_marks_uses_set(marks, index))
            continue;
        summary->old_marks_through = log->last_evicted_entry;
        const struct eviction_mark_set *set = &marks->sets[index];
        struct key_bytes bytes;
        set_position(table, old_floor_key(index, &bytes), set->forgotten_through);
        for (size_t way = 0; way < EVICTION_MARK_WAYS; way++)
            if (set->hashes[way])
                set_position(table, old_mark_key(set->hashes[way], &bytes), set->positions[way]);
        table_make_room(table);
    }
    summary->old_marks_key[0] = marks->key.words[0];
    summary->old_marks_key[1] = marks->key.words[1];
    table->totals.old_marks_since_ms = table->totals.uncertain_since_ms = clock_wall_ms();
    forget_removed_entries(table, summary->old_marks_through > 0);
}
