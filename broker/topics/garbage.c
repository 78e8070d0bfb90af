/* Decides what may be dropped: by a merge of the index's runs, and by the log's compaction. Both
 * ask from their own threads, so they use readers of their own and a snapshot of the summary. */
#include "broker/topics/table_internal.h"

#include "base/util/clock.h"

#include <stdlib.h>

/* Beyond this many rows with nothing retained, the oldest are forgotten before forget_after. */
#define EMPTY_ROWS_MAX (4u << 20)
/* To find those, a merge samples the age of one empty row in this many. */
#define ROWS_PER_SAMPLE 1024
#define MAX_SAMPLES (4 * EMPTY_ROWS_MAX / ROWS_PER_SAMPLE)
#define PRODUCERS_CACHE_BYTES (256u << 10)

struct garbage_filter {
    struct merge_filter base;
    const struct log_segment_table *segments;
    /* Reading records is slow, so only a merge of all runs looks into compacted segments. */
    struct log_reader *log;
    struct index_reader *index; /* for looking up the streams of producers; may be NULL */
    uint64_t committed, deletions_done_through, forget_before_ms, steady_ms;
    uint64_t gone_through[POSTING_LISTS];
    bool has_old_marks;
    uint64_t tenants_generation;
    /* Positions that a segment was last found to cover, and has not been compacted. */
    struct held_range {
        uint64_t first, last;
    } held[POSTING_LISTS];

    uint64_t unlisted, forgotten; /* the highest positions that were dropped */
    size_t empty_rows;
    uint64_t samples[MAX_SAMPLES];
};

static bool is_in_log(struct garbage_filter *filter, uint64_t position, unsigned list_index)
{
    struct held_range *held = &filter->held[list_index];
    if (position <= filter->gone_through[list_index])
        return false;
    if (position > filter->committed || (position >= held->first && position <= held->last))
        return true;
    struct log_place place;
    if (log_segment_table_locate(filter->segments, list_index, position, &place) != position)
        return false;
    if (place.file.generation == 0 || !filter->log) {
        *held = (struct held_range){place.file.first, place.last};
        return true;
    }
    struct log_entry entry;
    return log_reader_read(filter->log, position, &entry) != LOG_SKIPPED;
}

static bool keeps_posting(struct merge_filter *base, uint64_t posting)
{
    struct garbage_filter *filter = container_of(base, struct garbage_filter, base);
    if (is_in_log(filter, posting_position(posting), posting_list(posting)))
        return true;
    filter->unlisted = max_u64(filter->unlisted, posting_position(posting));
    return false;
}

static enum merge_verdict judge_row(struct garbage_filter *filter, struct text value)
{
    struct topic_row row;
    if (!topic_row_decode(value, &row) || row.empty_ms == 0 ||
        row.deleted > filter->deletions_done_through)
        return MERGE_KEEP;
    if (row_is_forgotten(&row, filter->forget_before_ms)) {
        filter->forgotten = max_u64(filter->forgotten, topic_row_last_position(&row));
        return MERGE_REMOVE;
    }
    if (filter->empty_rows / ROWS_PER_SAMPLE < MAX_SAMPLES)
        filter->samples[filter->empty_rows++ / ROWS_PER_SAMPLE] = row.empty_ms;
    return MERGE_KEEP;
}

static enum merge_verdict judge(struct merge_filter *base, struct text key, struct text value)
{
    struct garbage_filter *filter = container_of(base, struct garbage_filter, base);
    uint8_t space = (uint8_t)key.bytes[0];
    if (space == KEYS_WILDCARD || space >= KEYS_TOPIC)
        return judge_row(filter, value);
    if (space == KEYS_IDEMPOTENCY && idempotency_has_expired(value, filter->steady_ms))
        return MERGE_DROP;
    if (space == KEYS_TENANT && account_key_is_void(key, filter->tenants_generation))
        return MERGE_DROP;
    if (space == KEYS_PRODUCER && filter->index && durable_producer_is_void(filter->index, value))
        return MERGE_DROP;
    return space == KEYS_OLD_MARK && !filter->has_old_marks ? MERGE_DROP : MERGE_KEEP;
}

struct merge_filter *garbage_begin_merge(void *context, bool has_oldest)
{
    struct topic_table *table = context;
    struct garbage_filter *filter = calloc(1, sizeof *filter);
    if (!filter)
        return NULL;
    filter->base = (struct merge_filter){keeps_posting, judge};
    filter->segments = &table->log_shared->segments;
    struct error error;
    if (has_oldest && table->state == TABLE_READY)
        filter->log = log_reader_open_blocking(log_writer_descriptor(table->log),
                                               log_writer_folder(table->log), &error);
    if (has_oldest && table->state == TABLE_READY)
        filter->index = index_reader_new(
            index_writer_shared(table->writer), log_writer_folder(table->log),
            (struct index_reader_options){PRODUCERS_CACHE_BYTES, .may_block = true});
    filter->committed = table->state == TABLE_READY ? table->log_shared->committed : 0;
    filter->deletions_done_through = hiding_done_through(table);
    filter->forget_before_ms = row_forget_before_ms(table->summary);
    filter->steady_ms = table_steady_ms(table);
    filter->tenants_generation = table->totals.tenants.generation;
    filter->has_old_marks = table->summary->old_marks_through > 0;
    for (size_t i = 0; i < POSTING_LISTS; i++)
        filter->gone_through[i] = table->summary->gone_through[i];
    return &filter->base;
}

static int newest_first(const void *a, const void *b)
{
    uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
    return (first < second) - (first > second);
}

void garbage_end_merge(void *context, struct merge_filter *base, bool succeeded)
{
    struct topic_table *table = context;
    struct garbage_filter *filter = container_of(base, struct garbage_filter, base);
    if (succeeded) {
        summary_raise(&table->summary->unlisted, filter->unlisted);
        summary_raise(&table->summary->forgotten, filter->forgotten);
    }
    size_t samples = filter->empty_rows / ROWS_PER_SAMPLE, kept = EMPTY_ROWS_MAX / ROWS_PER_SAMPLE;
    if (succeeded && samples > kept) {
        qsort(filter->samples, samples, sizeof *filter->samples, newest_first);
        summary_raise(&table->summary->forget_before_ms,
                      min_u64(filter->samples[kept], clock_wall_ms()));
    }
    index_reader_free(filter->index);
    log_reader_close(filter->log);
    free(filter);
}

static bool is_needed_by(const struct topic_row *row, const struct record *record,
                         bool past_eviction)
{
    if (record_is_event_or_end(record))
        return topic_row_holds(row, record->position, past_eviction);
    if (row->created == 0 || record->position < row->created)
        return false;
    /* A rebuild needs the settings or the touch that created the topic, and its last. */
    if (record->kind == RECORD_SETTINGS)
        return record->position == row->created || record->position >= row->settings;
    return !past_eviction &&
           (record->position == row->created || record->time_us / 1000 >= row->written_ms);
}

enum log_need garbage_judge_record(void *context, const struct record *record, bool past_eviction)
{
    struct index_reader *index = ((struct topic_table *)context)->compaction_index;
    struct text name;
    for (struct text rest = record->topics; text_split(&rest, '\n', &name);) {
        struct index_key key = index_reader_key(index, name);
        struct topic_row row;
        enum index_result result = row_lookup(index, &key, &row);
        if (result == INDEX_DAMAGED)
            ((struct topic_table *)context)->compaction_found_damage = true;
        if (result != INDEX_OK)
            return LOG_NEED_UNKNOWN;
        if (is_needed_by(&row, record, past_eviction))
            return LOG_NEEDED;
    }
    return LOG_UNNEEDED;
}

static uint64_t all_gone_through(const struct topic_table *table)
{
    uint64_t through = table->log_shared->committed;
    for (uint32_t used = table->log_shared->lists_used; used; used &= used - 1) {
        unsigned list_index = (unsigned)__builtin_ctz(used);
        struct log_place place;
        uint64_t first =
            log_segment_table_locate(&table->log_shared->segments, list_index,
                                     table->summary->gone_through[list_index] + 1, &place);
        through = min_u64(through, first - 1);
    }
    return through;
}

/* Losses of unknown topics stop counting against a replay after the longest max_age, and the marks
 * of history format 1 are forgotten as rows are. */
static void age_losses(struct topic_table *table)
{
    struct index_summary *summary = table->summary;
    struct table_totals *totals = &table->totals;
    uint64_t now_ms = clock_wall_ms();
    if (summary->uncertain < table->log_shared->uncertain_through)
        totals->uncertain_since_ms = now_ms;
    summary->uncertain_is_recent =
        clock_since(now_ms, totals->uncertain_since_ms) <= table->log_shared->longest_max_age_ms;
    summary_raise(&summary->uncertain, table->log_shared->uncertain_through);

    if (summary->old_marks_through > 0 &&
        totals->old_marks_since_ms < row_forget_before_ms(summary)) {
        summary_raise(&summary->forgotten, summary->old_marks_through);
        summary->old_marks_through = 0;
    }
}

void garbage_update_summary(struct topic_table *table)
{
    age_losses(table);
    uint64_t gone_through = all_gone_through(table);
    summary_raise(&table->summary->unlisted, gone_through);
    summary_raise(&table->summary->all_gone_through, gone_through);

    uint64_t lost_through = table->log_shared->lost_ranges_through;
    if (lost_through > table->totals.healed_through && lost_through <= gone_through) {
        table->totals.healed_through = lost_through;
        hiding_check_all(table);
    }
}
